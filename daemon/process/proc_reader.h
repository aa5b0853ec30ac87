/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Makes the reads of /proc that take a process's mmap lock or its exec lock. A process that waits
 * on a frozen or dead file system can hold either for ever. So a worker makes each read, and the
 * caller waits for it only briefly. A read that hangs keeps its worker, and its process is called
 * stuck. Drain thread.
 */
#pragma once

#include "base/procfs.h"
#include "base/work_queue.h"

/* The first member of the caller's own structure. */
struct proc_read {
	struct task task;
	char comm[COMM_SIZE];
};

/* Its queue's type is proc_read_work. */
struct proc_reader {
	struct work_queue queue;
	uint64_t paid_until; /* when the waits so far will have been within the budget */
};

extern const struct work_type proc_read_work;

/* Makes each read. On return each is done, hung, or skipped for the caller to try again later. */
void proc_reader_run(struct proc_reader *reader, struct proc_read *const *reads, size_t count);

static inline bool proc_read_is_done(const struct proc_read *read)
{
	return task_state(&read->task) == TASK_DONE;
}

static inline bool proc_read_was_started(const struct proc_read *read)
{
	return task_state(&read->task) >= TASK_HUNG;
}
