/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The trigger of allocations. It handles each hit of a uprobe in an allocator, and tracks which
 * sampled blocks are still live. allocators.c inserts and removes the uprobes.
 */
#ifndef PYROPROF_HEAP_H
#define PYROPROF_HEAP_H

#include <linux/ptrace.h>

#include "slots.h"
#include "triggers/trigger.h"

struct pp_allocator_queue;

struct pp_heap {
	struct pp_trigger trigger;
	struct pp_allocator_queue *queue; /* NULL before the first start */
	bool running; /* changed under the session's lock */

	/* These exist from the start until the session is destroyed. */
	struct pp_targets watched;
	struct pp_slots calls; /* by task: the allocator call that the task is inside */
	struct pp_slots blocks; /* by process and address: the live sampled blocks */
	atomic_t block_count;
};

static inline struct pp_heap *pp_heap_of(struct pp_trigger *trigger)
{
	return container_of(trigger, struct pp_heap, trigger);
}

/* Process context, under the session's lock. These run WATCH_HEAP, UNWATCH_HEAP and FORGET_HEAP. */
int pp_heap_watch(struct pp_heap *heap, pid_t pid, bool wanted);
int pp_heap_forget(struct pp_heap *heap, u32 pid, u64 before);

/* Sample path, under RCU, when a watched task has hit a uprobe. */
void pp_heap_hit(struct pp_heap *heap, enum pyroprof_role role, struct pt_regs *regs);

#endif
