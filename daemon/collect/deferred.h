/* SPDX-License-Identifier: Apache-2.0 */
/* The bounded queue of samples that wait for a file, a JIT read, pages or labels. Drain thread. */
#pragma once

#include "collect/page_in.h"
#include "target/targets.h"
#include "unwind/unwind.h"

/* The process and the target that a sample belongs to. */
struct attribution {
	struct owner owner;
	char executable[EXECUTABLE_SIZE];
	struct target *target;
	uint64_t process; /* the process's serial */
	uint64_t time;
	uint64_t weight; /* 0 until its target has admitted it */
	type_set types; /* the profiles that it goes into, once it has its weight */
	const char *heap; /* of a managed allocation: its label */
	uint64_t object_size; /* likewise; 0 if the runtime does not tell */
	struct page_in *page_in; /* held; NULL unless pages were absent */
	bool paged_in; /* the sample's items have been replaced by @page_in's */
};

/* Returns whether @walk, of @sample, must wait again. If not, the sample has been counted. */
typedef bool walk_resumer(void *context, struct attribution *attribution, struct sample *sample,
			  struct walk *walk);

/* A zeroed one is empty. */
struct deferred_queue {
	struct deferred_sample *first;
	size_t size;
	bool one_off; /* for `record`, whose start matters; raises the size limit */
};

bool deferred_has_room(const struct deferred_queue *queue, const struct sample *sample);

/* The first asks whether an open wait is queued; the second, whether more should be listed. */
bool deferred_has_open(const struct deferred_queue *queue);
bool deferred_has_spare_room(const struct deferred_queue *queue);

/*
 * Queues a copy of a walk that ended in END_WAITING, or that has not begun and awaits no file. The
 * queue takes over the reference to @attribution->page_in.
 */
void deferred_add(struct deferred_queue *queue, const struct attribution *attribution,
		  const struct walk *walk);

/* Resumes the ready samples, or finishes all unless @may_wait. A NULL @resume discards them. */
void deferred_resume(struct deferred_queue *queue, bool may_wait, walk_resumer *resume,
		     void *context);

/* Marks the files that the samples refer to, so that binaries_sweep() keeps them. */
void deferred_mark(const struct deferred_queue *queue, uint64_t now);
