// SPDX-License-Identifier: Apache-2.0
/* An address space changes as a process's does under mmap(MAP_FIXED) and fork(). */
#include <setjmp.h>
#include <stdarg.h>

#include "process/maps_scan.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define PAGE UINT64_C(0x1000)

static struct binary app = { .kind = BINARY_FILE }, library = { .kind = BINARY_FILE },
		     anonymous = { .kind = BINARY_ANONYMOUS };
static struct space *space;

/* Here and in assert_mapped(), addresses and offsets count pages. */
static void map(struct binary *binary, uint64_t start, uint64_t end, uint64_t offset)
{
	mapping_enter(&space,
		      (struct mapping){ start * PAGE, end * PAGE, offset * PAGE, 0, binary });
}

static void assert_mapped(const struct space *in, const struct binary *binary, uint64_t start,
			  uint64_t end, uint64_t offset)
{
	const struct mapping *found = space_find(in, start * PAGE);

	assert_non_null(found);
	assert_ptr_equal(space_find(in, end * PAGE - 1), found);
	assert_ptr_equal(found->binary, binary);
	assert_int_equal(found->start, start * PAGE);
	assert_int_equal(found->end, end * PAGE);
	assert_int_equal(found->offset, offset * PAGE);
}

static int tear_down(void **state)
{
	(void)state;
	space_release(space);
	space = NULL;
	return 0;
}

static void test_mapping_has_its_start_and_not_its_end(void **state)
{
	(void)state;
	assert_null(space_find(space, 10 * PAGE));
	map(&app, 10, 20, 3);
	assert_mapped(space, &app, 10, 20, 3);
	assert_null(space_find(space, 10 * PAGE - 1));
	assert_null(space_find(space, 20 * PAGE));
}

static void test_mappings_that_only_touch_stay_whole(void **state)
{
	(void)state;
	map(&app, 20, 30, 0);
	map(&library, 10, 20, 1);
	map(&library, 30, 40, 2);
	assert_int_equal(space_size(space), 3);
	assert_mapped(space, &library, 10, 20, 1);
	assert_mapped(space, &app, 20, 30, 0);
	assert_mapped(space, &library, 30, 40, 2);
	assert_int_equal(space_lowest(space)->start, 10 * PAGE);
}

static void test_mapping_inside_another_splits_it(void **state)
{
	(void)state;
	map(&app, 10, 20, 100);
	map(&library, 13, 15, 0);
	assert_int_equal(space_size(space), 3);
	assert_mapped(space, &app, 10, 13, 100);
	assert_mapped(space, &library, 13, 15, 0);
	assert_mapped(space, &app, 15, 20, 105);
}

static void test_mapping_of_the_same_range_replaces_it(void **state)
{
	(void)state;
	map(&app, 10, 20, 0);
	map(&library, 10, 20, 7);
	assert_int_equal(space_size(space), 1);
	assert_mapped(space, &library, 10, 20, 7);
}

static void test_wide_mapping_removes_those_inside_and_trims_those_at_its_ends(void **state)
{
	(void)state;
	for (uint64_t start = 10; start < 50; start += 10)
		map(&app, start, start + 6, 100 + start);
	map(&library, 14, 42, 0);
	assert_int_equal(space_size(space), 3);
	assert_mapped(space, &app, 10, 14, 110);
	assert_mapped(space, &library, 14, 42, 0);
	assert_mapped(space, &app, 42, 46, 142);
}

static void test_empty_or_reversed_range_changes_nothing(void **state)
{
	(void)state;
	map(&app, 10, 20, 0);
	map(&library, 15, 15, 0);
	map(&library, 18, 12, 0);
	assert_int_equal(space_size(space), 1);
	assert_mapped(space, &app, 10, 20, 0);
}

static void test_other_holder_does_not_see_a_later_change(void **state)
{
	struct space *before;

	(void)state;
	map(&app, 10, 20, 0);
	before = space_hold(space);
	map(&library, 10, 15, 0);
	assert_mapped(before, &app, 10, 20, 0);
	assert_int_equal(before->references, 1);
	space_release(before);
	assert_mapped(space, &library, 10, 15, 0);
	assert_mapped(space, &app, 15, 20, 5);
}

static void test_space_with_one_holder_is_not_copied(void **state)
{
	const struct space *before;

	(void)state;
	map(&app, 10, 20, 0);
	before = space;
	map(&library, 30, 40, 0);
	assert_ptr_equal(space, before);
}

static void test_only_anonymous_code_is_joined_and_only_in_a_crowded_space(void **state)
{
	(void)state;
	map(&anonymous, 10, 11, 0);
	map(&anonymous, 20, 21, 0);
	assert_null(space_find(space, 15 * PAGE));
	for (uint64_t i = MANY_MAPPINGS; i; i--)
		map(&library, 100 + 2 * i, 101 + 2 * i, 0);
	map(&library, 50, 51, 0);
	assert_mapped(space, &library, 50, 51, 0);
	map(&anonymous, 15, 16, 0);
	assert_mapped(space, &anonymous, 10, 21, 0);
	map(&anonymous, 30, 31, 0);
	assert_mapped(space, &anonymous, 10, 31, 0);
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_mapping_has_its_start_and_not_its_end),
		TEST(test_mappings_that_only_touch_stay_whole),
		TEST(test_mapping_inside_another_splits_it),
		TEST(test_mapping_of_the_same_range_replaces_it),
		TEST(test_wide_mapping_removes_those_inside_and_trims_those_at_its_ends),
		TEST(test_empty_or_reversed_range_changes_nothing),
		TEST(test_other_holder_does_not_see_a_later_change),
		TEST(test_space_with_one_holder_is_not_copied),
		TEST(test_only_anonymous_code_is_joined_and_only_in_a_crowded_space),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
