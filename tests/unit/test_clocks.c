// SPDX-License-Identifier: Apache-2.0
/* A thread's weights against the CPU time that it is told to have had. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "process/clocks.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define PERIOD (10 * NS_PER_MS)
#define START NS_PER_SEC

struct thread {
	struct threads clocks;
	struct event event;
	bool by_cycles;
};

static struct thread thread_new(void)
{
	return (struct thread){ .event = { .tid = 7,
					   .sample = { .weight = PERIOD, .runtime = START } } };
}

/* Each of @count samples comes after @ran_ns of CPU. Returns their total weight. */
static uint64_t run(struct thread *thread, int count, uint64_t ran_ns)
{
	uint64_t total = 0;

	while (count--) {
		thread->event.sample.runtime += ran_ns;
		total += clocks_weigh(&thread->clocks, &thread->event, PERIOD, thread->by_cycles);
	}
	return total;
}

static void test_totals_follow_the_scheduler_when_ticks_do_not(void **state)
{
	const uint64_t gaps[] = { PERIOD / 2, PERIOD, 3 * PERIOD };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++) {
		struct thread thread = thread_new();

		assert_in_range(run(&thread, 1000, gaps[i]), 1000 * gaps[i] - 6 * PERIOD,
				1000 * gaps[i] + 3 * PERIOD);
		threads_forget_all(&thread.clocks);
	}
}

static void test_time_of_dropped_samples_is_not_charged_again(void **state)
{
	struct thread thread = thread_new();

	(void)state;
	run(&thread, 10, PERIOD);
	thread.event.sample.drops = 20;
	assert_int_equal(run(&thread, 1, 21 * PERIOD) + run(&thread, 9, PERIOD), 10 * PERIOD);
	threads_forget_all(&thread.clocks);
}

static void test_long_unsampled_stretch_is_not_charged(void **state)
{
	struct thread thread = thread_new();

	(void)state;
	run(&thread, 10, PERIOD);
	assert_int_equal(run(&thread, 1, 60 * NS_PER_SEC), PERIOD);
	threads_forget_all(&thread.clocks);
}

static void test_tickless_cpu_changes_no_weight(void **state)
{
	struct thread thread = thread_new();

	(void)state;
	for (int second = 0; second < 5; second++) {
		assert_int_equal(run(&thread, 99, 0), 99 * PERIOD);
		assert_int_equal(run(&thread, 1, NS_PER_SEC), PERIOD);
	}
	threads_forget_all(&thread.clocks);
}

/* In every other tick interrupts are off, so the scheduler has not updated the run time. */
static void test_counter_at_another_speed_keeps_the_shares(void **state)
{
	const uint64_t gaps[] = { PERIOD * 6 / 10, PERIOD * 15 / 10 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++) {
		struct thread thread = thread_new();
		uint64_t off = 0, on = 0, half = 500 * gaps[i];

		thread.by_cycles = true;
		for (int round = 0; round < 500; round++) {
			off += run(&thread, 1, 0);
			on += run(&thread, 1, 2 * gaps[i]);
		}
		assert_in_range(off, half * 97 / 100, half * 103 / 100);
		assert_in_range(on, half * 97 / 100, half * 103 / 100);
		threads_forget_all(&thread.clocks);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_totals_follow_the_scheduler_when_ticks_do_not),
		cmocka_unit_test(test_time_of_dropped_samples_is_not_charged_again),
		cmocka_unit_test(test_long_unsampled_stretch_is_not_charged),
		cmocka_unit_test(test_tickless_cpu_changes_no_weight),
		cmocka_unit_test(test_counter_at_another_speed_keeps_the_shares),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
