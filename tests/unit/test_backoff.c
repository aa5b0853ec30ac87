// SPDX-License-Identifier: Apache-2.0
/* The pauses between retries. */
#include <setjmp.h>
#include <stdarg.h>

#include "base/backoff.h"

#include <cmocka.h>

static void test_pause_doubles_from_the_first_and_stays_at_the_longest(void **state)
{
	static const uint64_t expected_ms[] = { 500, 1000, 2000, 4000, 8000, 15000, 15000 };
	const struct backoff backoff = { 500 * NS_PER_MS, 15 * NS_PER_SEC };
	uint64_t pause = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(expected_ms); i++) {
		pause = backoff_next(backoff, pause);
		assert_int_equal(pause, expected_ms[i] * NS_PER_MS);
	}
}

static void test_jitter_reaches_every_tenth_of_its_range_and_no_further(void **state)
{
	uint64_t deadline = now_ns() + 10 * NS_PER_SEC;
	unsigned int seen = 0;

	(void)state;
	for (int draws = 0; draws < 1000 || (seen != 0x3ff && now_ns() < deadline); draws++) {
		uint64_t jitter = backoff_jitter(10 * NS_PER_SEC);

		assert_in_range(jitter, 0, 10 * NS_PER_SEC - 1);
		seen |= 1U << jitter / NS_PER_SEC;
	}
	assert_int_equal(seen, 0x3ff);
}

static void test_empty_range_has_no_jitter(void **state)
{
	(void)state;
	assert_int_equal(backoff_jitter(0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_pause_doubles_from_the_first_and_stays_at_the_longest),
		cmocka_unit_test(test_jitter_reaches_every_tenth_of_its_range_and_no_further),
		cmocka_unit_test(test_empty_range_has_no_jitter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
