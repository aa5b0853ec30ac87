/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A table with a block of state for each thread. A thread runs on briefly after its exit event, and
 * a sample then brings its state back, so the table also needs sweeping. Drain thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"

struct threads {
	struct table by_tid;
	size_t living; /* as of the last sweep */
};

/* Returns NULL for a thread that is not known. */
void *threads_find(const struct threads *threads, uint32_t tid);

/* A new thread gets @size bytes of zeroes. */
void *threads_find_or_add(struct threads *threads, uint32_t tid, size_t size);

void threads_forget(struct threads *threads, uint32_t tid);

/* Also frees the table's memory. */
void threads_forget_all(struct threads *threads);

/* Once the table has doubled, forgets the threads that had ended by @drained_until. */
void threads_sweep(struct threads *threads, uint64_t drained_until);

/* Whether @tid had ended by @drained_until. @gone_at keeps when it was first found missing. */
bool thread_had_ended(uint32_t tid, uint64_t *gone_at, uint64_t drained_until);
