/* SPDX-License-Identifier: GPL-2.0-only */
/* Allocates a session's large buffers: rings, tables and scratch space. Process context. */
#ifndef PYROPROF_MEMORY_H
#define PYROPROF_MEMORY_H

#include <linux/types.h>

/*
 * Returns zeroed memory on @node that remap_vmalloc_range() accepts, or NULL. The memory is charged
 * to the active memory cgroup. The allocation fails rather than invoke the OOM killer.
 */
void *pp_memory_alloc(size_t size, int node);

/* @memory may be NULL. */
void pp_memory_free(void *memory, size_t size);

#endif
