// SPDX-License-Identifier: Apache-2.0
#include "runtime/asleep.h"

#include <unistd.h>

#include "runtime/items.h"
#include "walk.h"

#define PAGE 4096
#define PAGES_MAX 1024
#define WALK_MAX_NS (500 * NS_PER_MS)

struct page {
	uint64_t address;
	bool present;
	uint8_t bytes[PAGE];
};

void asleep_prepare(byte_vec *walkers, const struct space *space)
{
	struct walker walker;

	for (size_t i = 0; space && i < space->mappings.len; i++) {
		if (walker_of(&space->mappings.at[i], &walker) &&
		    pp_walk_check(walker.steps, walker.count) &&
		    walkers->len < PYROPROF_LAYOUT_WALKERS * sizeof(walker))
			vec_append(walkers, &walker, sizeof(walker));
	}
}

void remote_forget(struct remote *remote)
{
	struct page *page;

	table_for_each(page, &remote->pages)
		free(page);
	table_free(&remote->pages);
}

static const struct page *page_at(struct remote *remote, uint64_t address)
{
	struct page *page = table_get(&remote->pages, &address, sizeof(address));

	if (page)
		return page;
	if (remote->pages.count == PAGES_MAX)
		remote_forget(remote);
	page = xzalloc(sizeof(*page));
	page->address = address;
	page->present = pread(remote->memory, page->bytes, PAGE, (off_t)address) == PAGE;
	table_put(&remote->pages, &page->address, sizeof(address), page);
	return page;
}

static bool pp_walk_read(struct pp_walk *walk, void *to, __u64 from, __u32 size)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t offset = (from + done) % PAGE;
		const struct page *page = page_at(walk->context, from + done - offset);

		if (!page->present)
			return false;
		part = MIN(size - done, PAGE - offset);
		memcpy((char *)to + done, page->bytes + offset, part);
	}
	return true;
}

static bool pp_walk_is_late(struct pp_walk *walk)
{
	return now_ns() > walk->time + WALK_MAX_NS;
}

byte_vec asleep_walk(const byte_vec *walkers, struct remote *remote, const struct sample *sample)
{
	const struct walker *all = (const void *)walkers->at;
	struct pp_walk walk = {
		.context = remote,
		.registers = (const __u64 *)sample->registers.value,
		.register_count = REGISTER_COUNT,
		.thread_pointer = sample->thread_pointer,
		.seed = remote->seed,
		.time = now_ns(),
		.size = PYROPROF_MAX_ITEMS_SIZE,
		.fuel = PYROPROF_WALK_FUEL,
	};
	byte_vec items = { 0 };

	if (!walkers->len)
		return items;
	/* So that a function that recurs is described once. */
	walk.seen = xzalloc(PP_WALK_SEEN * sizeof(*walk.seen));
	walk.items = xreallocarray(NULL, walk.size, 1);
	for (size_t i = 0; i < walkers->len / sizeof(*all); i++)
		pp_walk_run(&walk, all[i].id, all[i].steps, all[i].count);
	vec_append(&items, walk.items, walk.used);
	free(walk.items);
	free(walk.seen);
	return items;
}
