// SPDX-License-Identifier: Apache-2.0
#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE (64 * KIB)

struct arena_block {
	struct arena_block *next;
	uint64_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
	size = roundup(MAX(size, 1), sizeof(uint64_t));
	if (size > arena->left) {
		size_t room = MAX(size, BLOCK_SIZE);
		struct arena_block *block = xzalloc(sizeof(*block) + room);

		block->next = arena->blocks;
		arena->blocks = block;
		arena->next = (char *)block->data;
		arena->left = room;
	}
	arena->next += size;
	arena->left -= size;
	return arena->next - size;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
	void *copy = arena_alloc(arena, size);

	return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_text(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text) + 1);
}

char *arena_adopt(struct arena *arena, char *text)
{
	char *copy = arena_text(arena, text);

	free(text);
	return copy;
}

void arena_free(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){ 0 };
}
