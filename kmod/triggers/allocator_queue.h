/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The queue of a session's requests to add and remove allocators. Process context.
 *
 * One worker runs the requests in order and acknowledges each, so that no sender waits while it
 * holds generic netlink's lock. A worker also cannot be killed. A dying task cannot write to a
 * target's pages, so it would leave breakpoints behind.
 */
#ifndef PYROPROF_ALLOCATOR_QUEUE_H
#define PYROPROF_ALLOCATOR_QUEUE_H

#include <net/genetlink.h>

#include "triggers/allocators.h"

/* When the module is loaded and unloaded. */
int pp_allocator_queues_init(void);
void pp_allocator_queues_uninit(void);

/* The rest are called under the session's lock, or as the session is destroyed. */

struct pp_allocator_queue *pp_allocator_queue_create(struct pp_heap *heap);

/*
 * Queues a request to add @allocator, and takes ownership of it. If @allocator is NULL, the request
 * removes @id. The worker acknowledges the request only if this returns 0.
 */
int pp_allocator_queue_push(struct pp_allocator_queue *queue, struct genl_info *info,
			    struct pp_allocator *allocator, u32 id);

/*
 * After this, no uprobe uses the trigger's state, and each is removed from a process at its next
 * hit.
 */
void pp_allocator_queue_stop(struct pp_allocator_queue *queue);

/* Removes all allocators and frees @queue. If that stalls, it is finished in the background. */
void pp_allocator_queue_close(struct pp_allocator_queue *queue);

#endif
