/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An interner copies keys, and numbers the distinct ones from 0 in order of first appearance. It
 * takes a third of a table's memory, and cannot remove a key. A zeroed one is empty. Not
 * thread-safe.
 *
 * Use either the functions for keys of one fixed size, or those for keys of any size. Keys lie end
 * to end, so they stay aligned if their sizes are multiples of their alignment.
 */
#pragma once

#include "base/hash.h"
#include "base/vec.h"

#define INTERNER_NONE UINT32_MAX

struct interner_slot {
	uint32_t hash;
	uint32_t number; /* the key's index plus one, or 0 in an empty slot */
};

struct interner {
	size_t count;

	/* Private. */
	struct interner_slot *slots;
	size_t cap;
	VEC(char) keys;
	VEC(size_t) ends; /* of each key, unless their size is fixed */
};

/* A key is valid until the next one is added. */
static inline const void *interned(const struct interner *interner, uint32_t index, size_t *size)
{
	size_t start = index ? interner->ends.at[index - 1] : 0;

	*size = interner->ends.at[index] - start;
	return interner->keys.at + start;
}

static inline const void *interned_fixed(const struct interner *interner, uint32_t index,
					 size_t size)
{
	return interner->keys.at + index * size;
}

/* These return the key's index, or INTERNER_NONE. */
uint32_t interner_find(const struct interner *interner, const void *key, size_t size);

/* This is inline because a constant @size makes the hash and the comparison a few instructions. */
static inline uint32_t interner_find_fixed(const struct interner *interner, const void *key,
					   size_t size)
{
	uint32_t hash = hash_bytes(key, size);

	for (size_t i = hash; interner->cap; i++) {
		struct interner_slot slot = interner->slots[i & (interner->cap - 1)];

		if (!slot.number)
			break;
		if (slot.hash == hash &&
		    !memcmp(interned_fixed(interner, slot.number - 1, size), key, size))
			return slot.number - 1;
	}
	return INTERNER_NONE;
}

/* Adds a key of the fixed size, which must be new, and returns its index. */
uint32_t interner_add_fixed(struct interner *interner, const void *key, size_t size);

/* These return the key's index. That of a new key is the count before the call. */
uint32_t intern(struct interner *interner, const void *key, size_t size);

static inline uint32_t intern_fixed(struct interner *interner, const void *key, size_t size)
{
	uint32_t index = interner_find_fixed(interner, key, size);

	return index == INTERNER_NONE ? interner_add_fixed(interner, key, size) : index;
}

/* The memory in use, in bytes. */
static inline size_t interner_size(const struct interner *interner)
{
	return interner->cap * sizeof(*interner->slots) + interner->keys.len +
	       interner->ends.len * sizeof(size_t);
}

/* Frees what lookups need. Afterwards keys can only be read, by index. */
void interner_seal(struct interner *interner);
void interner_free(struct interner *interner);
