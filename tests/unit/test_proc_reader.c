// SPDX-License-Identifier: Apache-2.0
/* Reads that hang cost bounded time and threads. A pipe stands in for a stuck process's lock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include "process/proc_reader.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define CAP 1024

static struct workers workers;
static struct proc_reader reader;
static struct proc_read reads[CAP + 2];
static int frozen[2];

static void hang(struct task *task, void **scratch)
{
	char byte;

	(void)task, (void)scratch;
	if (read(frozen[0], &byte, 1))
		abort();
}

static void work(struct task *task, void **scratch)
{
	(void)task, (void)scratch;
	for (uint64_t end = now_ns() + 20 * NS_PER_MS; now_ns() < end;)
		;
}

static struct proc_read *prepare(size_t index, uint64_t serial, void (*run)(struct task *, void **))
{
	reads[index] = (struct proc_read){ .task = { .run = run, .serial = serial } };
	return &reads[index];
}

static struct proc_read *run_one(struct proc_read *read)
{
	proc_reader_run(&reader, &read, 1);
	return read;
}

static int freeze(void **state)
{
	(void)state;
	workers_init(&workers);
	reader = (struct proc_reader){ .queue = { .type = &proc_read_work, .workers = &workers } };
	return pipe(frozen);
}

/* It does not sweep until all have ended, which keeps the log quiet. */
static void thaw(void)
{
	close_fd(&frozen[1]);
	while (work_queue_count_hung(&reader.queue))
		usleep(1000);
	workers_sweep(&workers, false);
}

static int finish(void **state)
{
	(void)state;
	thaw();
	work_queue_close(&reader.queue);
	workers_free(&workers);
	return close(frozen[0]);
}

static void test_reads_behind_one_that_hangs_are_made(void **state)
{
	struct proc_read *batch[] = { prepare(0, 1, work), prepare(1, 2, hang),
				      prepare(2, 3, work) };

	(void)state;
	proc_reader_run(&reader, batch, ARRAY_SIZE(batch));
	assert_true(proc_read_is_done(batch[0]) && proc_read_is_done(batch[2]));
	assert_false(proc_read_is_done(batch[1]));
	thaw();
	assert_true(proc_read_is_done(batch[1]));
}

static void test_process_has_one_hung_read_of_a_kind(void **state)
{
	(void)state;
	assert_true(proc_read_was_started(run_one(prepare(0, 1, hang))));
	assert_false(proc_read_was_started(run_one(prepare(1, 1, hang))));
	assert_true(proc_read_is_done(run_one(prepare(2, 1, work))));
	thaw();
	assert_true(proc_read_is_done(run_one(&reads[1])));
}

/* A full wait for each would be 10 s. */
static void test_slow_read_is_awaited_after_hung_ones_have_spent_the_budget(void **state)
{
	uint64_t began_at = now_ns();

	(void)state;
	for (size_t i = 0; i < 100; i++)
		run_one(prepare(i, i + 1, hang));
	assert_in_range(now_ns() - began_at, 500 * NS_PER_MS, 4 * NS_PER_SEC);
	assert_true(proc_read_is_done(run_one(prepare(100, 101, work))));
}

static void test_hung_threads_are_capped_until_some_end(void **state)
{
	(void)state;
	for (size_t i = 0; i < CAP; i++)
		assert_true(proc_read_was_started(run_one(prepare(i, i + 1, hang))));
	assert_false(proc_read_was_started(run_one(prepare(CAP, CAP + 1, work))));
	thaw();
	sleep(1);
	assert_true(proc_read_is_done(run_one(&reads[CAP])));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, freeze, finish)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_reads_behind_one_that_hangs_are_made),
		TEST(test_process_has_one_hung_read_of_a_kind),
		TEST(test_slow_read_is_awaited_after_hung_ones_have_spent_the_budget),
		TEST(test_hung_threads_are_capped_until_some_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
