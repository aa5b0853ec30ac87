/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A page cache over another process's memory. A read of the process can hang, so it is for worker
 * threads, except while it is frozen.
 */
#pragma once

#include "base/table.h"
#include "process/memory.h"

#define REMOTE_RECENT 128

struct remote {
	struct process_memory memory;
	struct table pages;
	const struct page *recent[REMOTE_RECENT]; /* pages that are present, by their low bits */
	bool is_frozen; /* a page that is not cached is not fetched, and sets @missed */
	bool missed;
	bool is_one_time; /* pages that are read now do not join the working set */
};

bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size);

/* Reads an unsigned number of @size bytes, at most 8. Returns 0 on failure. */
uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size);

void remote_forget(struct remote *remote);

/* Makes every cached page stale. Those that were in use lately are kept, as the working set. */
void remote_expire(struct remote *remote);

/* Fetches the stale pages of the working set. */
void remote_prefetch(struct remote *remote);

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
