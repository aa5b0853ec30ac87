/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A session's requests to add and remove allocators. One worker does them in order and acknowledges
 * each, so that no sender waits with generic netlink's lock held. A worker also cannot be killed:
 * a task that is being killed cannot write a target's pages, and would leave breakpoints there.
 */
#ifndef PYROPROF_ALLOCATOR_QUEUE_H
#define PYROPROF_ALLOCATOR_QUEUE_H

#include <net/genetlink.h>

#include "triggers/allocators.h"

int pp_allocator_queues_init(void);
void pp_allocator_queues_uninit(void);

/* The rest are called under the session's lock, or at its end. */

struct pp_allocator_queue *pp_allocator_queue_create(struct pp_heap *heap);

/* Adds @allocator, which it takes over; or, for NULL, removes @id. Only 0 brings an answer. */
int pp_allocator_queue_push(struct pp_allocator_queue *queue, struct genl_info *info,
			    struct pp_allocator *allocator, u32 id);

/* After this, no probe uses the session, and each leaves a process when it is next hit there. */
void pp_allocator_queue_stop(struct pp_allocator_queue *queue);

/* Removes all allocators and frees @queue: in the background, if that makes no progress. */
void pp_allocator_queue_close(struct pp_allocator_queue *queue);

#endif
