/* SPDX-License-Identifier: Apache-2.0 */
/* The arena: many small allocations that end together. A zeroed one is empty. Not thread-safe. */
#pragma once

#include "base/util.h"

struct arena {
	struct arena_block *blocks;
	char *next;
	size_t left;
};

/* Returns zeroed memory, aligned for 64-bit values. */
void *arena_alloc(struct arena *arena, size_t size) NEVER_NULL;
void *arena_copy(struct arena *arena, const void *bytes, size_t size) NEVER_NULL;
char *arena_text(struct arena *arena, const char *text) NEVER_NULL;

/* Moves @text, which is from malloc(), into the arena. */
char *arena_adopt(struct arena *arena, char *text) NEVER_NULL;
void arena_free(struct arena *arena);
