/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An allocator is a file, such as libc, with uprobes in its allocation functions. Process context.
 *
 * Adding or removing uprobes can wait indefinitely for the file or for any process, so only the
 * worker in allocator_queue.c does it. For the same reason, an allocator can outlive its session.
 */
#ifndef PYROPROF_ALLOCATORS_H
#define PYROPROF_ALLOCATORS_H

#include "triggers/heap.h"

/* The allocators of one session. */
struct pp_allocators {
	struct pp_heap __rcu *heap; /* NULL once the trigger has stopped */
	struct list_head list; /* the allocators that have been added */
	atomic_t changes; /* counts insertions and removals of uprobes, to show progress */
};

struct pp_allocator;

/*
 * Runs in the context of the request's sender, whose descriptor @fd is. @probes is @size bytes of
 * struct pyroprof_probe, and need not be aligned.
 */
struct pp_allocator *pp_allocator_create(u32 id, unsigned int fd, const void *probes, size_t size);

/* Frees an allocator that was never passed to pp_allocators_add(). */
void pp_allocator_free(struct pp_allocator *allocator);

/* Takes ownership of @allocator, even on failure. */
int pp_allocators_add(struct pp_allocators *all, struct pp_allocator *allocator);
int pp_allocators_remove(struct pp_allocators *all, u32 id);

/* After this, no uprobe callback of these allocators is running. */
void pp_allocators_remove_all(struct pp_allocators *all);

#endif
