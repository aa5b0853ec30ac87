/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads another process's memory. Device mappings are never read, and swap-ins are rate-limited
 * across all readers. A read can hang, so the drain thread must leave it to a worker.
 */
#pragma once

#include <sys/uio.h>

#include "base/util.h"

/* A zeroed one is closed, and every read of it fails. */
struct process_memory {
	bool is_open;
	uint32_t pid, task;
	int mem, pagemap;
};

/* @task is a thread of @pid that ran recently. If @memory is open, only the ids are updated. */
void process_memory_open(struct process_memory *memory, uint32_t pid, uint32_t task);
void process_memory_close(struct process_memory *memory);

/*
 * Returns how many bytes were read before the first failure. Sets @was_swapped, unless that is
 * NULL, if a page had to be swapped in.
 */
size_t process_memory_read(const struct process_memory *memory, void *to, uint64_t from,
			   size_t size, bool *was_swapped);

/*
 * Reads @count pages in one call, and returns how many before the first failure. It returns 0 under
 * NUMA balancing. Swap-ins are not limited, so it is only for pages that were read a moment ago.
 */
size_t process_memory_read_again(const struct process_memory *memory, const struct iovec *ours,
				 const struct iovec *theirs, size_t count);
