/* SPDX-License-Identifier: Apache-2.0 */
/* A page cache over another process's memory. A read can hang, so it is for worker threads only. */
#pragma once

#include "base/table.h"
#include "process/memory.h"

struct remote {
	struct process_memory memory;
	struct table pages;
	const struct page *last; /* the page that was read last, or NULL */
};

bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size);

/* Reads an unsigned number of @size bytes, at most 8. Returns 0 on failure. */
uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size);

void remote_forget(struct remote *remote);

/*
 * Empties the cache, except for the pages that its reads swapped in after @time. If such a page was
 * in swap at @time too, it has the bytes that it had then, since nobody could write to it.
 */
void remote_forget_before(struct remote *remote, uint64_t time);

/* Reads the page at @address. Returns true only if it was our read that swapped the page in. */
bool remote_swap_in(struct remote *remote, uint64_t address);

static inline void remote_close(struct remote *remote)
{
	remote_forget(remote);
	process_memory_close(&remote->memory);
}
