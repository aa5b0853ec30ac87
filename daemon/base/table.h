/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A hash table from byte strings to non-NULL pointers. A zeroed one is empty. Keys are borrowed, so
 * they usually live inside their values, and must have no uninitialised padding. Not thread-safe.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table_slot {
	const void *key;
	void *value;
	uint32_t key_size;
	uint32_t hash;
};

struct table {
	struct table_slot *slots;
	size_t count, cap;
};

void *table_get(const struct table *table, const void *key, size_t key_size);

/* Adds the entry, or replaces the one with an equal key. */
void table_put(struct table *table, const void *key, size_t key_size, void *value);

/* Returns the value that was removed, or NULL. */
void *table_remove(struct table *table, const void *key, size_t key_size);

void table_free(struct table *table);

/* Calls free() on each value, and then frees the table. */
void table_free_values(struct table *table);

/* A zeroed one is at the start. */
struct table_iterator {
	size_t start, visited;
};

void *table_next(const struct table *table, struct table_iterator *cursor);

/*
 * Sets @value, which the caller declares, to each value in no particular order. The body may remove
 * the current entry, and may make no other change to the table.
 */
#define table_for_each(value, table) \
	for (struct table_iterator cursor = { 0 }; ((value) = table_next(table, &cursor));)
