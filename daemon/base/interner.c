// SPDX-License-Identifier: Apache-2.0
#include "base/interner.h"

static void place(struct interner *interner, struct interner_slot slot)
{
	size_t i = slot.hash;

	while (interner->slots[i & (interner->cap - 1)].number)
		i++;
	interner->slots[i & (interner->cap - 1)] = slot;
}

static void grow(struct interner *interner)
{
	struct interner_slot *old = interner->slots;
	size_t old_cap = interner->cap;

	interner->cap = MAX(old_cap * 2, 64);
	interner->slots = xzalloc(interner->cap * sizeof(*old));
	for (size_t i = 0; i < old_cap; i++) {
		if (old[i].number)
			place(interner, old[i]);
	}
	free(old);
}

static uint32_t add(struct interner *interner, const void *key, size_t size, uint32_t hash)
{
	if (interner->count * 4 >= interner->cap * 3)
		grow(interner);
	vec_append(&interner->keys, key, size);
	place(interner, (struct interner_slot){ hash, ++interner->count });
	return interner->count - 1;
}

uint32_t interner_add_fixed(struct interner *interner, const void *key, size_t size)
{
	return add(interner, key, size, hash_bytes(key, size));
}

static uint32_t find(const struct interner *interner, const void *key, size_t size, uint32_t hash)
{
	for (size_t i = hash; interner->cap; i++) {
		struct interner_slot slot = interner->slots[i & (interner->cap - 1)];
		const void *theirs;
		size_t their_size;

		if (!slot.number)
			break;
		if (slot.hash != hash)
			continue;
		theirs = interned(interner, slot.number - 1, &their_size);
		if (their_size == size && (!size || !memcmp(theirs, key, size)))
			return slot.number - 1;
	}
	return INTERNER_NONE;
}

uint32_t interner_find(const struct interner *interner, const void *key, size_t size)
{
	return find(interner, key, size, hash_bytes(key, size));
}

uint32_t intern(struct interner *interner, const void *key, size_t size)
{
	uint32_t hash = hash_bytes(key, size), index = find(interner, key, size, hash);

	if (index != INTERNER_NONE)
		return index;
	vec_push(&interner->ends, interner->keys.len + size);
	return add(interner, key, size, hash);
}

void interner_seal(struct interner *interner)
{
	free(interner->slots);
	interner->slots = NULL;
	interner->cap = 0;
}

void interner_free(struct interner *interner)
{
	interner_seal(interner);
	vec_free(&interner->keys);
	vec_free(&interner->ends);
	interner->count = 0;
}
