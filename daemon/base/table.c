// SPDX-License-Identifier: Apache-2.0
#include "base/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

/* Returns the key's slot, or the empty one where it belongs. The table is never full. */
static struct table_slot *probe(const struct table *table, const void *key, size_t size,
				uint32_t hash)
{
	for (size_t i = hash;; i++) {
		struct table_slot *slot = &table->slots[i & (table->cap - 1)];

		if (!slot->value ||
		    (slot->hash == hash && slot->key_size == size && !memcmp(slot->key, key, size)))
			return slot;
	}
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->cap = MAX(old.cap * 2, 16);
	table->slots = xzalloc(table->cap * sizeof(*table->slots));
	for (size_t i = 0; i < old.cap; i++) {
		const struct table_slot *slot = &old.slots[i];

		if (slot->value)
			*probe(table, slot->key, slot->key_size, slot->hash) = *slot;
	}
	free(old.slots);
}

void *table_get(const struct table *table, const void *key, size_t key_size)
{
	return table->count ? probe(table, key, key_size, hash_bytes(key, key_size))->value : NULL;
}

void table_put(struct table *table, const void *key, size_t key_size, void *value)
{
	uint32_t hash = hash_bytes(key, key_size);
	struct table_slot *slot;

	if (table->count * 4 >= table->cap * 3)
		grow(table);
	slot = probe(table, key, key_size, hash);
	table->count += !slot->value;
	*slot = (struct table_slot){ key, value, (uint32_t)key_size, hash };
}

void *table_remove(struct table *table, const void *key, size_t key_size)
{
	size_t mask = table->cap - 1, hole;
	void *value;

	if (!table->count)
		return NULL;
	hole = probe(table, key, key_size, hash_bytes(key, key_size)) - table->slots;
	value = table->slots[hole].value;
	if (!value)
		return NULL;
	/* Pull back each later entry whose probe sequence passes through the hole. */
	for (size_t i = (hole + 1) & mask; table->slots[i].value; i = (i + 1) & mask) {
		if (((i - table->slots[i].hash) & mask) >= ((i - hole) & mask)) {
			table->slots[hole] = table->slots[i];
			hole = i;
		}
	}
	table->slots[hole].value = NULL;
	table->count--;
	return value;
}

void table_free(struct table *table)
{
	free(table->slots);
	*table = (struct table){ 0 };
}

/*
 * Iteration goes downwards from an empty slot. A removal moves entries only down, and not past an
 * empty slot, so removing the current entry moves none that is still to be visited.
 */
void *table_next(const struct table *table, struct table_iterator *cursor)
{
	while (!cursor->visited && table->cap && table->slots[cursor->start].value)
		cursor->start++;
	while (++cursor->visited < table->cap) {
		void *value =
			table->slots[(cursor->start - cursor->visited) & (table->cap - 1)].value;

		if (value)
			return value;
	}
	return NULL;
}

void table_free_values(struct table *table)
{
	void *value;

	table_for_each(value, table)
		free(value);
	table_free(table);
}
