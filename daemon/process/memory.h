/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads another process's memory. No device's mapping is touched, and all readers together bring
 * back few pages from swap. A read can hang, so it is never for the drain thread.
 */
#pragma once

#include "base/util.h"

/* A zeroed one is closed, and every read of it fails. */
struct process_memory {
	bool is_open;
	uint32_t pid, task;
	int mem, pagemap;
};

/* @task is a thread of @pid that ran lately. If it is open already, only @task is noted. */
void process_memory_open(struct process_memory *memory, uint32_t pid, uint32_t task);
void process_memory_close(struct process_memory *memory);

/*
 * Returns how many of the first bytes it read. Sets @was_swapped, unless that is NULL, if it had to
 * bring any of them back from swap.
 */
size_t process_memory_read(const struct process_memory *memory, void *to, uint64_t from,
			   size_t size, bool *was_swapped);
