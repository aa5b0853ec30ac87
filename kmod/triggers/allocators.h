/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A file that has probes in it. Adding and destroying can wait for the file or for any process,
 * for ever, so only allocator_queue.c's worker does those. An allocator can outlast its session.
 */
#ifndef PYROPROF_ALLOCATORS_H
#define PYROPROF_ALLOCATORS_H

#include "triggers/heap.h"

/* What a session's allocators share. */
struct pp_allocators {
	struct pp_heap __rcu *heap; /* NULL once it has stopped */
	struct list_head list; /* of those that have been added */
	atomic_t changes; /* counts the probes that have been put in or taken out */
};

struct pp_allocator;

/* In the sender's context. @probes is @size bytes of struct pyroprof_probe, maybe not aligned. */
struct pp_allocator *pp_allocator_create(u32 id, unsigned int fd, const void *probes, size_t size);

/* Only for one that pp_allocators_add() has not been given. */
void pp_allocator_free(struct pp_allocator *allocator);

/* Takes @allocator over, even if it fails. */
int pp_allocators_add(struct pp_allocators *all, struct pp_allocator *allocator);
int pp_allocators_remove(struct pp_allocators *all, u32 id);

/* After this, none of their callbacks is running. */
void pp_allocators_remove_all(struct pp_allocators *all);

#endif
