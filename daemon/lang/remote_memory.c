// SPDX-License-Identifier: Apache-2.0
#include "lang/remote_memory.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CACHE_MAX (2 * MIB)
#define SMALLEST_PAGE (4 * KIB)
#define WORKING_SET_MAX 128 /* pages */
#define CREDIT_PER_USE 2
#define CREDIT_MAX 12

struct page {
	uint64_t address;
	uint64_t swapped_in_at; /* 0 unless our read swapped it in */
	bool present, is_stale;
	bool was_used; /* since the last expiry */
	uint8_t credit; /* how many more expiries it stays in the working set for, if unused */
	uint8_t bytes[];
};

void remote_forget(struct remote *remote)
{
	table_free_values(&remote->pages);
	memset(remote->recent, 0, sizeof(remote->recent));
}

void remote_forget_before(struct remote *remote, uint64_t time)
{
	struct page *page;

	table_for_each(page, &remote->pages) {
		if (page->swapped_in_at <= time)
			free(table_remove(&remote->pages, &page->address, sizeof(page->address)));
	}
	memset(remote->recent, 0, sizeof(remote->recent));
}

void remote_expire(struct remote *remote)
{
	struct page *page;

	table_for_each(page, &remote->pages) {
		if (page->was_used)
			page->credit = MIN(page->credit + CREDIT_PER_USE, CREDIT_MAX);
		else if (page->credit)
			page->credit--;
		page->was_used = false;
		page->is_stale = true;
	}
	for (unsigned int least = 1; least == 1 || remote->pages.count > WORKING_SET_MAX; least++) {
		table_for_each(page, &remote->pages) {
			if (page->credit < least &&
			    (!page->credit || remote->pages.count > WORKING_SET_MAX))
				free(table_remove(&remote->pages, &page->address,
						  sizeof(page->address)));
		}
	}
	memset(remote->recent, 0, sizeof(remote->recent));
}

static void fetch(struct remote *remote, struct page *page)
{
	bool was_swapped = false;

	page->present = process_memory_read(&remote->memory, page->bytes, page->address,
					    getpagesize(), &was_swapped);
	page->swapped_in_at = page->present && was_swapped ? now_ns() : 0;
	page->is_stale = false;
}

void remote_prefetch(struct remote *remote)
{
	struct iovec ours[WORKING_SET_MAX], theirs[WORKING_SET_MAX];
	struct page *pages[WORKING_SET_MAX], *page;
	size_t size = getpagesize(), count = 0;

	table_for_each(page, &remote->pages) {
		if (!page->is_stale || !page->present || count == WORKING_SET_MAX)
			continue;
		ours[count] = (struct iovec){ page->bytes, size };
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is the other process's address */
		theirs[count] = (struct iovec){ (void *)page->address, size };
		pages[count++] = page;
	}
	for (size_t i = process_memory_read_again(&remote->memory, ours, theirs, count); i--;) {
		pages[i]->is_stale = false;
		pages[i]->swapped_in_at = 0;
	}
	table_for_each(page, &remote->pages) {
		if (page->is_stale)
			fetch(remote, page);
	}
}

static struct page *add_page(struct remote *remote, uint64_t address)
{
	size_t size = getpagesize();
	struct page *page = xreallocarray(NULL, 1, sizeof(*page) + size);

	if (remote->pages.count == CACHE_MAX / size)
		remote_forget(remote);
	*page = (struct page){ .address = address, .is_stale = true };
	table_put(&remote->pages, &page->address, sizeof(address), page);
	return page;
}

/* Returns NULL for the page at 0, and for one that a frozen cache lacks. */
static const struct page *page_at(struct remote *remote, uint64_t address)
{
	struct page *page = table_get(&remote->pages, &address, sizeof(address));

	if (!address)
		return NULL;
	if (remote->is_frozen && (!page || page->is_stale)) {
		remote->missed = true;
		return NULL;
	}
	page = page ?: add_page(remote, address);
	if (page->is_stale)
		fetch(remote, page);
	page->was_used |= !remote->is_one_time;
	return page;
}

bool remote_swap_in(struct remote *remote, uint64_t address)
{
	const struct page *page = page_at(remote, address - address % getpagesize());

	return page && page->swapped_in_at;
}

static const struct page **recent_slot(struct remote *remote, uint64_t address)
{
	return &remote->recent[address / SMALLEST_PAGE % REMOTE_RECENT];
}

bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size)
{
	size_t page_size = getpagesize();

	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (from + done) & (page_size - 1);
		const struct page *page = *recent_slot(remote, from + done);

		if (!page || page->address != from + done - offset)
			page = page_at(remote, from + done - offset);
		if (!page || !page->present)
			return false;
		if (page->was_used)
			*recent_slot(remote, from + done) = page;
		part = MIN(size - done, page_size - offset);
		memcpy((char *)to + done, page->bytes + offset, part);
	}
	return true;
}

/* One sample takes hundreds of these, so a word in a recent page is loaded directly. */
uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size)
{
	const struct page *page = *recent_slot(remote, from);
	uint64_t value = 0;

	if (!page || from - page->address > SMALLEST_PAGE - sizeof(value))
		return remote_read(remote, &value, from, size) ? value : 0;
	memcpy(&value, page->bytes + (from - page->address), sizeof(value));
	return size < sizeof(value) ? value & ((UINT64_C(1) << 8 * size) - 1) : value;
}
