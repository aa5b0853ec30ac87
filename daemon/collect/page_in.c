// SPDX-License-Identifier: Apache-2.0
#include "collect/page_in.h"

#include <unistd.h>

#include "binary/walker_output.h"

#define GROUPS_MAX 256 /* in one sample */
#define PROCESSES_MAX 8 /* whose pages the worker keeps */

/* The worker caches the pages that it swapped in, for samples that were taken before then. */
struct page_cache {
	uint64_t process;
	struct remote remote;
};

typedef VEC(struct page_cache) page_caches; /* the last used comes last */

static void find_absences(struct page_in *page_in, const struct walker_result *walked,
			  const uint8_t *base)
{
	struct reader items = walked->items;
	struct absent_group group;
	struct item item;

	items_next(&items, &item);
	group.walker = reader_u64(&item.bytes);
	for (group.start = items.at - base; items_next(&items, &item); group.start = group.end) {
		group.end = items.at - base;
		group.step = item.value;
		if (!item_absence(item, &group.absence))
			continue;
		page_in->walk_again |= !group.absence.repeatable;
		if (group.absence.repeatable && page_in->groups.len < GROUPS_MAX)
			vec_push(&page_in->groups, group);
	}
}

/* Above a goroutine's stack lie those of others, which are best left in swap. */
static size_t pages_wanted(const struct sample *sample)
{
	if (sample->stack_top_unknown && sample->chain_depth > 1)
		return MIN(sample->swapped_count, sample->chain_swapped);
	return sample->swapped_count;
}

static void read_stack(struct page_in *page_in, struct remote *remote)
{
	size_t page_size = getpagesize();
	uint8_t *page = xreallocarray(NULL, page_size, 1);
	bool exact = true;

	vec_for_each(address, &page_in->pages) {
		exact &= remote_swap_in(remote, *address) &&
			 remote_read(remote, page, *address, page_size);
		if (exact)
			vec_append(&page_in->stack, page, page_size);
	}
	if (!exact)
		vec_free(&page_in->stack);
	free(page);
}

/* The rerun is exact: to free a function writes to its pages, and a file's pages never change. */
static void repeat_groups(struct page_in *page_in, struct remote *remote)
{
	byte_vec items = { 0 };
	size_t copied = 0;

	vec_for_each(one, &page_in->groups) {
		if (one->absence.swapped && !remote_swap_in(remote, one->absence.page))
			continue;
		vec_append(&items, page_in->items.at + copied, one->start - copied);
		remote_walk_repeat(&page_in->walkers, remote, one->walker, one->step,
				   one->absence.slots, &items);
		copied = one->end;
		if (items.len > PYROPROF_MAX_ITEMS_SIZE)
			break;
	}
	vec_append(&items, page_in->items.at + copied, page_in->items.len - copied);
	vec_free(&page_in->items);
	page_in->items = items;
}

static void caches_free(void *scratch)
{
	page_caches *caches = scratch;

	vec_for_each(cache, caches)
		remote_close(&cache->remote);
	vec_free(caches);
	free(caches);
}

static struct remote *remote_of(page_caches *caches, uint64_t process)
{
	struct page_cache cache = { .process = process };

	for (size_t i = caches->len; i--;) {
		if (caches->at[i].process == process) {
			cache = caches->at[i];
			vec_remove(caches, i);
		}
	}
	if (caches->len == PROCESSES_MAX) {
		remote_close(&caches->at[0].remote);
		vec_remove(caches, 0);
	}
	vec_push(caches, cache);
	return &caches->at[caches->len - 1].remote;
}

static void read_pages(struct task *task, void **scratch)
{
	page_caches *caches = *scratch = *scratch ?: xzalloc(sizeof(*caches));
	struct remote *remote = remote_of(caches, task->serial);
	struct page_in *page_in = (struct page_in *)task;
	byte_vec unused = { 0 };

	process_memory_open(&remote->memory, task->pid, page_in->tid);
	remote_forget_before(remote, page_in->time);
	read_stack(page_in, remote);
	if (page_in->groups.len)
		repeat_groups(page_in, remote);
	if (page_in->walk_again)
		unused = remote_walk(&page_in->walkers, remote, &page_in->sample);
	vec_free(&unused);
	vec_free(&page_in->walkers);
}

static void log_hung(const struct task *task, bool recovered)
{
	if (!recovered)
		log_warning(
			"the memory of process %u does not answer, so its stacks end at pages in swap",
			task->pid);
}

const struct work_type page_in_work = {
	.thread_name = "pyroprof-swap",
	.loss = "stacks end at pages in swap",
	.deadline_ns = 2 * NS_PER_SEC,
	.max_hung = 4,
	.idle_ns = NS_PER_SEC,
	.free_scratch = caches_free,
	.log = log_hung,
};

static void page_in_free(struct task *task)
{
	struct page_in *page_in = (struct page_in *)task;

	vec_free(&page_in->pages);
	vec_free(&page_in->groups);
	vec_free(&page_in->walkers);
	vec_free(&page_in->items);
	vec_free(&page_in->stack);
	free(page_in);
}

struct page_in *page_in_new(const struct event *event, const struct space *space, uint64_t process)
{
	const struct sample *sample = &event->sample;
	struct reader items = reader_of(sample->items, sample->items_size);
	struct page_in page_in = { .task = { read_pages, page_in_free, process, .pid = event->pid },
				   .tid = event->tid,
				   .time = event->time };
	struct walker_result walked;

	while (items_next_result(&items, space, &walked))
		find_absences(&page_in, &walked, sample->items);
	if (!pages_wanted(sample) && !page_in.groups.len && !page_in.walk_again)
		return NULL;
	page_in.sample = (struct sample){ .registers = sample->registers,
					  .thread_pointer = sample->thread_pointer,
					  .chain_swapped = sample->chain_swapped };
	vec_append(&page_in.pages, sample->swapped, pages_wanted(sample));
	if (page_in.groups.len)
		vec_append(&page_in.items, sample->items, sample->items_size);
	if (page_in.groups.len || page_in.walk_again)
		remote_walk_prepare(&page_in.walkers, space);
	return xduplicate(&page_in, sizeof(page_in));
}

static bool page_in_is_finished(const struct page_in *page_in)
{
	return task_state(&page_in->task) == TASK_DONE;
}

void page_in_patch_stack(const struct page_in *page_in, uint8_t *stack, uint64_t address,
			 size_t size)
{
	size_t page_size = getpagesize();

	for (size_t i = 0; page_in_is_finished(page_in) && i < page_in->stack.len / page_size;
	     i++) {
		uint64_t page = page_in->pages.at[i];
		uint64_t from = MAX(page, address), end = MIN(page + page_size, address + size);

		if (from < end)
			memcpy(stack + (from - address),
			       page_in->stack.at + i * page_size + (from - page), end - from);
	}
}

void page_in_patch_items(const struct page_in *page_in, struct sample *sample)
{
	if (!page_in_is_finished(page_in) || !page_in->groups.len)
		return;
	sample->items = page_in->items.at;
	sample->items_size = page_in->items.len;
}

bool page_in_fell_short(const struct page_in *page_in)
{
	return page_in && page_in->pages.len &&
	       (page_in->sample.chain_swapped || !page_in_is_finished(page_in) ||
		!page_in->stack.len);
}

size_t page_in_size(const struct page_in *page_in)
{
	return sizeof(*page_in) + page_in->pages.len * getpagesize() + page_in->walkers.len +
	       2 * page_in->items.len + page_in->groups.len * sizeof(*page_in->groups.at);
}
