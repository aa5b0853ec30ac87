/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A process's memory as it was a moment ago: each page is read once, until it is forgotten. A read
 * can hang, so it is never for the drain thread.
 */
#pragma once

#include "base/table.h"
#include "process/memory.h"

struct remote {
	struct process_memory memory;
	struct table pages;
	const struct page *last; /* of them, or NULL */
};

bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size);

/* An unsigned number of @size bytes, at most 8. It is 0 if it cannot be read. */
uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size);

void remote_forget(struct remote *remote);

/*
 * Forgets all but the pages that it brought back from swap after @time. One that was in swap at
 * @time too has the bytes that it had then, since nobody could write to it.
 */
void remote_forget_before(struct remote *remote, uint64_t time);

/* Brings back the page at @address. Returns false if somebody else did that first, or if it fails.
 */
bool remote_swap_in(struct remote *remote, uint64_t address);

static inline void remote_close(struct remote *remote)
{
	remote_forget(remote);
	process_memory_close(&remote->memory);
}
