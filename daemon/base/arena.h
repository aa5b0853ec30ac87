/* SPDX-License-Identifier: Apache-2.0 */
/* An arena: small allocations that are freed together. A zeroed one is empty. Not thread-safe. */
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

/* Copies @text into the arena, and frees the original. */
char *arena_adopt(struct arena *arena, char *text) NEVER_NULL;
void arena_free(struct arena *arena);
