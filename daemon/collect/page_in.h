/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads, on a worker thread, the pages that a sample lacks because they were not in memory. A page
 * that is still in swap has not been written since the sample, so its bytes are exact. The read
 * also swaps it in for later samples. These calls are for the drain thread.
 */
#pragma once

#include <uapi/pyroprof.h>

#include "base/work_queue.h"
#include "lang/remote_walk.h"

/* A repeatable group of a walker, which the module could not finish. */
struct absent_group {
	size_t start, end; /* of the item that stands for it */
	uint64_t walker;
	size_t step;
	struct pyroprof_absence absence;
};

struct page_in {
	struct task task;
	uint32_t tid;
	uint64_t time;
	struct sample sample; /* without its arrays */
	VEC(uint64_t) pages; /* of the stack */
	VEC(struct absent_group) groups;
	bool walk_again; /* rerun the walkers, only to swap in pages for later samples */
	byte_vec walkers, items;

	/* The results. @items are rewritten, too. */
	byte_vec stack; /* each of @pages in turn; or empty, if any could not be read */
};

extern const struct work_type page_in_work;

/*
 * Returns a task for a queue of that type, or NULL if @event's sample lacks nothing that is worth a
 * read. @process is a serial.
 */
struct page_in *page_in_new(const struct event *event, const struct space *space, uint64_t process);

/* These fill in a copy of the whole stack, and replace the items, if the task has finished. */
void page_in_patch_stack(const struct page_in *page_in, uint8_t *stack, uint64_t address,
			 size_t size);
void page_in_patch_items(const struct page_in *page_in, struct sample *sample);

/* Whether the sample's native stack may be cut for lack of a page. Takes NULL. */
bool page_in_fell_short(const struct page_in *page_in);

/* Estimates the memory that the task will take. Call it before the task is queued. */
size_t page_in_size(const struct page_in *page_in);
