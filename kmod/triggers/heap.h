/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The trigger of allocations. It handles each hit of a uprobe in an allocator, and tracks which
 * sampled blocks are still live. uprobes.c inserts and removes the uprobes.
 */
#ifndef PYROPROF_HEAP_H
#define PYROPROF_HEAP_H

#include "slots.h"
#include "triggers/trigger.h"
#include "triggers/watcher.h"

struct pp_heap {
	struct pp_trigger trigger;
	struct pp_watcher watcher;

	/* These exist from the start until the session is destroyed. */
	struct pp_slots calls; /* by task: the allocator call that the task is inside */
	struct pp_slots blocks; /* by process and address: the live sampled blocks */
	atomic_t block_count;
};

static inline struct pp_heap *pp_heap_of(struct pp_trigger *trigger)
{
	return container_of(trigger, struct pp_heap, trigger);
}

/* Process context, under the session's lock. Runs FORGET_HEAP. */
int pp_heap_forget(struct pp_heap *heap, u32 pid, u64 before);

#endif
