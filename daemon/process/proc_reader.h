/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs the reads of /proc that take a process's mmap lock or its exec lock. A process that waits on
 * a frozen or dead file system can hold either for ever. So a worker thread does each read, and the
 * caller waits only briefly. A read that hangs keeps its worker, and its process is called stuck.
 * Drain thread.
 */
#pragma once

#include "base/procfs.h"
#include "base/work_queue.h"

/* The first member of the caller's own structure. */
struct proc_read {
	struct task task;
	char comm[COMM_SIZE];
};

/* The owner sets the queue's type to proc_read_work. */
struct proc_reader {
	struct work_queue queue;
	uint64_t paid_until; /* when the token bucket for waiting will be full again */
};

extern const struct work_type proc_read_work;

/* Runs @reads. On return each is done, hung, or skipped for the caller to try again later. */
void proc_reader_run(struct proc_reader *reader, struct proc_read *const *reads, size_t count);

static inline bool proc_read_is_done(const struct proc_read *read)
{
	return task_state(&read->task) == TASK_DONE;
}

static inline bool proc_read_was_started(const struct proc_read *read)
{
	return task_state(&read->task) >= TASK_HUNG;
}
