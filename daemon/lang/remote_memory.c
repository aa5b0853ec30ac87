// SPDX-License-Identifier: Apache-2.0
#include "lang/remote_memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CACHE_MAX (2 * MIB)

struct page {
	uint64_t address;
	uint64_t swapped_in_at; /* 0 unless our read swapped it in */
	bool present;
	uint8_t bytes[];
};

void remote_forget(struct remote *remote)
{
	table_free_values(&remote->pages);
	remote->last = NULL;
}

void remote_forget_before(struct remote *remote, uint64_t time)
{
	struct page *page;

	table_for_each(page, &remote->pages) {
		if (page->swapped_in_at <= time)
			free(table_remove(&remote->pages, &page->address, sizeof(page->address)));
	}
	remote->last = NULL;
}

static const struct page *page_at(struct remote *remote, uint64_t address)
{
	struct page *page = table_get(&remote->pages, &address, sizeof(address));
	size_t size = getpagesize();
	bool was_swapped = false;

	if (page)
		return page;
	if (remote->pages.count == CACHE_MAX / size)
		remote_forget(remote);
	page = xreallocarray(NULL, 1, sizeof(*page) + size);
	page->address = address;
	page->present = address && process_memory_read(&remote->memory, page->bytes, address, size,
						       &was_swapped);
	page->swapped_in_at = page->present && was_swapped ? now_ns() : 0;
	table_put(&remote->pages, &page->address, sizeof(address), page);
	return page;
}

bool remote_swap_in(struct remote *remote, uint64_t address)
{
	return page_at(remote, address - address % getpagesize())->swapped_in_at;
}

bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size)
{
	size_t page_size = getpagesize();

	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (from + done) & (page_size - 1);
		const struct page *page = remote->last;

		if (!page || page->address != from + done - offset)
			remote->last = page = page_at(remote, from + done - offset);
		if (!page->present)
			return false;
		part = MIN(size - done, page_size - offset);
		memcpy((char *)to + done, page->bytes + offset, part);
	}
	return true;
}

uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size)
{
	uint64_t value = 0;

	return remote_read(remote, &value, from, size) ? value : 0;
}
