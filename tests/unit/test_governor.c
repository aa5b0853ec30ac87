// SPDX-License-Identifier: Apache-2.0
/* The governor against a daemon whose cost is in proportion to its rate. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "service/governor.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

static const struct config config = { .frequency = 100,
				      .cpu_budget = 10,
				      .memory_budget = 50 * MIB };

/* Runs intervals of a second, in which each sample takes @microseconds. Returns the last rate. */
static uint64_t run(struct governor *governor, int intervals, uint64_t microseconds,
		    uint64_t memory)
{
	struct error reason;

	while (intervals--) {
		struct resource_usage usage = { governor->last.at + NS_PER_SEC,
						governor->last.cpu_ns +
							governor->frequency * microseconds * 1000,
						memory };

		governor->frequency = governor_review(governor, &config, usage, &reason);
	}
	return governor->frequency;
}

static void one_costly_interval_changes_nothing(void **state)
{
	struct governor governor = governor_new(&config, (struct resource_usage){ 0 });

	(void)state;
	for (int i = 0; i < 5; i++) {
		assert_int_equal(run(&governor, 1, 5000, 90 * MIB), 100);
		assert_int_equal(run(&governor, 1, 90, MIB), 100);
	}
}

static void rate_settles_under_the_budget_and_comes_back(void **state)
{
	struct governor governor = governor_new(&config, (struct resource_usage){ 0 });

	(void)state;
	/* 10 millicores are 10 ms a second, which buy 25 samples. */
	assert_int_equal(run(&governor, 2, 400, MIB), 20);
	assert_int_equal(run(&governor, 50, 400, MIB), 20);
	assert_int_equal(run(&governor, 4, 10, MIB), 40);
	assert_int_equal(run(&governor, 50, 10, MIB), 100);
}

static void memory_halves_the_rate_down_to_one(void **state)
{
	struct governor governor = governor_new(&config, (struct resource_usage){ 0 });

	(void)state;
	assert_int_equal(run(&governor, 2, 10, 60 * MIB), 50);
	assert_int_equal(run(&governor, 50, 10, 45 * MIB), 50);
	assert_int_equal(run(&governor, 50, 10, 60 * MIB), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_costly_interval_changes_nothing),
		cmocka_unit_test(rate_settles_under_the_budget_and_comes_back),
		cmocka_unit_test(memory_halves_the_rate_down_to_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
