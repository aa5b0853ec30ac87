/* SPDX-License-Identifier: Apache-2.0 */
/* The samples that wait for a file, a trip, pages or labels, in bounded memory. Drain thread. */
#pragma once

#include "collect/page_in.h"
#include "target/targets.h"
#include "unwind/unwind.h"

/* Whose a sample is. */
struct attribution {
	struct owner owner;
	char executable[EXECUTABLE_SIZE];
	struct target *target;
	uint64_t process; /* its serial */
	uint64_t time;
	uint64_t weight; /* 0 until its target has admitted it */
	struct page_in *page_in; /* held; NULL unless pages were absent */
	bool paged_in; /* its items have been replaced */
};

/* Returns whether @walk, of @sample, must wait again. If not, the sample has been counted. */
typedef bool walk_resumer(void *context, struct attribution *attribution, struct sample *sample,
			  struct walk *walk);

/* A zeroed one is empty. */
struct deferred_queue {
	struct deferred_sample *first;
	size_t size;
	bool one_off; /* the first seconds are much of a short recording, so it may take far more */
	uint8_t *unpacked; /* the stack of the sample that is being resumed */
	size_t unpacked_size;
};

bool deferred_has_room(const struct deferred_queue *queue, const struct sample *sample);

/* Whether it has the samples of open waits, and whether it has little enough to take more. */
bool deferred_has_open(const struct deferred_queue *queue);
bool deferred_has_spare_room(const struct deferred_queue *queue);

/*
 * Takes a copy of a walk that ended in END_WAITING, or that has yet to begin and awaits nothing.
 * It takes over the hold on @attribution->page_in.
 */
void deferred_add(struct deferred_queue *queue, const struct attribution *attribution,
		  const struct walk *walk);

/* Resumes those whose files have come; or all, for the last time, unless @may_wait. */
void deferred_resume(struct deferred_queue *queue, bool may_wait, walk_resumer *resume,
		     void *context);

/* Keeps binaries_sweep() from what they refer to. */
void deferred_mark(const struct deferred_queue *queue, uint64_t now);
