// SPDX-License-Identifier: Apache-2.0
#include "process/threads.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/util.h"

#define FEW_THREADS 64

struct thread_entry {
	uint32_t tid;
	uint64_t gone_at;
	uint64_t state[];
};

void *threads_find(const struct threads *threads, uint32_t tid)
{
	struct thread_entry *entry = table_get(&threads->by_tid, &tid, sizeof(tid));

	return entry ? entry->state : NULL;
}

void *threads_find_or_add(struct threads *threads, uint32_t tid, size_t size)
{
	struct thread_entry *entry = table_get(&threads->by_tid, &tid, sizeof(tid));

	if (!entry) {
		entry = xzalloc(sizeof(*entry) + size);
		entry->tid = tid;
		table_put(&threads->by_tid, &entry->tid, sizeof(tid), entry);
	}
	return entry->state;
}

void threads_forget(struct threads *threads, uint32_t tid)
{
	free(table_remove(&threads->by_tid, &tid, sizeof(tid)));
}

void threads_forget_all(struct threads *threads)
{
	table_free_values(&threads->by_tid);
	threads->living = 0;
}

/* Linux's kill() finds any thread by its id, not only a leader. */
bool thread_had_ended(uint32_t tid, uint64_t *gone_at, uint64_t drained_until)
{
	if (!kill((pid_t)tid, 0) || errno != ESRCH)
		*gone_at = 0;
	else if (!*gone_at)
		*gone_at = now_ns();
	return *gone_at && *gone_at < drained_until;
}

void threads_sweep(struct threads *threads, uint64_t drained_until)
{
	struct thread_entry *entry;

	if (threads->by_tid.count < 2 * threads->living + FEW_THREADS)
		return;
	threads->living = 0;
	table_for_each(entry, &threads->by_tid) {
		bool ended = thread_had_ended(entry->tid, &entry->gone_at, drained_until);

		threads->living += !entry->gone_at;
		if (ended)
			threads_forget(threads, entry->tid);
	}
}
