// SPDX-License-Identifier: Apache-2.0
/* State that a sample brings back after its thread's exit does not pile up. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "process/threads.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define ENDED 200

static void add_ended(struct threads *threads)
{
	for (int i = 0; i < ENDED; i++) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		assert_int_equal(waitpid(child, NULL, 0), child);
		threads_find_or_add(threads, child, sizeof(int));
	}
}

static void test_ended_threads_go_once_their_events_are_drained(void **state)
{
	struct threads threads = { 0 };
	uint64_t before = now_ns();

	(void)state;
	add_ended(&threads);
	threads_sweep(&threads, before);
	threads_sweep(&threads, before);
	assert_int_equal(threads.by_tid.count, ENDED);
	threads_sweep(&threads, now_ns());
	assert_int_equal(threads.by_tid.count, 0);
	threads_forget_all(&threads);
}

static void *sweep_twice(void *threads)
{
	uint32_t tid = syscall(SYS_gettid);

	*(int *)threads_find_or_add(threads, tid, sizeof(int)) = 42;
	threads_sweep(threads, now_ns());
	threads_sweep(threads, now_ns());
	return threads_find(threads, tid);
}

static void test_living_thread_that_leads_no_process_keeps_its_state(void **state)
{
	struct threads threads = { 0 };
	pthread_t thread;
	void *kept;

	(void)state;
	add_ended(&threads);
	assert_int_equal(pthread_create(&thread, NULL, sweep_twice, &threads), 0);
	assert_int_equal(pthread_join(thread, &kept), 0);
	assert_int_equal(threads.by_tid.count, 1);
	assert_non_null(kept);
	assert_int_equal(*(int *)kept, 42);
	threads_forget_all(&threads);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ended_threads_go_once_their_events_are_drained),
		cmocka_unit_test(test_living_thread_that_leads_no_process_keeps_its_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
