// SPDX-License-Identifier: Apache-2.0
/* Removing entries from the hash table while iterating over it. */
#include <setjmp.h>
#include <stdarg.h>

#include "base/table.h"
#include "base/util.h"

#include <cmocka.h>

#define SLOTS 16 /* of the smallest table */

struct entry {
	uint64_t key;
	unsigned int visits;
	bool is_unwanted;
};

/* Returns a new key that takes @slot in an empty table. */
static uint64_t key_for_slot(size_t slot)
{
	static uint64_t key;
	bool found = false;

	while (!found) {
		struct table table = { 0 };

		key++;
		table_put(&table, &key, sizeof(key), &key);
		assert_int_equal(table.cap, SLOTS);
		found = table.slots[slot].value;
		table_free(&table);
	}
	return key;
}

/* Each entry must be visited once, and exactly the wanted ones must remain. */
static void check_sweep(struct entry *entries, size_t count)
{
	struct table table = { 0 };
	struct entry *entry;
	size_t wanted = 0;

	for (entry = entries; entry < entries + count; entry++) {
		entry->visits = 0;
		table_put(&table, &entry->key, sizeof(entry->key), entry);
	}
	table_for_each(entry, &table) {
		entry->visits++;
		if (entry->is_unwanted)
			table_remove(&table, &entry->key, sizeof(entry->key));
	}
	for (entry = entries; entry < entries + count; entry++) {
		assert_int_equal(entry->visits, 1);
		assert_ptr_equal(table_get(&table, &entry->key, sizeof(entry->key)),
				 entry->is_unwanted ? NULL : entry);
		wanted += !entry->is_unwanted;
	}
	assert_int_equal(table.count, wanted);
	table_free(&table);
}

static void test_zeroed_table_has_nothing_to_visit(void **state)
{
	const struct table table = { 0 };

	(void)state;
	assert_null(table_next(&table, &(struct table_iterator){ 0 }));
}

/* The cluster is tried at every slot, so it also wraps around the end in every way that it can. */
static void test_any_part_of_a_cluster_can_be_removed_during_iteration(void **state)
{
	static const size_t distances[] = { 0, 0, 1, 0, 2, 5, 1, 7 };
	struct entry entries[ARRAY_SIZE(distances)];

	(void)state;
	for (size_t first = 0; first < SLOTS; first++) {
		for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
			entries[i].key = key_for_slot((first + distances[i]) % SLOTS);
		for (unsigned int subset = 0; subset < 1U << ARRAY_SIZE(entries); subset++) {
			for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
				entries[i].is_unwanted = subset >> i & 1;
			check_sweep(entries, ARRAY_SIZE(entries));
		}
	}
}

static void test_entries_can_be_removed_during_iteration_at_any_size(void **state)
{
	static struct entry entries[400];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		entries[i] = (struct entry){ .key = i, .is_unwanted = i % 3 };
		check_sweep(entries, i + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_zeroed_table_has_nothing_to_visit),
		cmocka_unit_test(test_any_part_of_a_cluster_can_be_removed_during_iteration),
		cmocka_unit_test(test_entries_can_be_removed_during_iteration_at_any_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
