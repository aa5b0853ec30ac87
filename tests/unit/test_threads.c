// SPDX-License-Identifier: Apache-2.0
/* State that a sample brings back after its thread's exit does not pile up. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/procfs.h"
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

/* Each child's stack is a copy of ours, so the sleeper's pointer is a little below our own. */
static void test_only_a_thread_that_still_waits_there_has_not_moved(void **state)
{
	uint64_t here = (uintptr_t)__builtin_frame_address(0);
	pid_t sleeper = fork(), spinner;
	int places = 0;

	(void)state;
	if (!sleeper)
		_exit(pause());
	spinner = fork();
	if (!spinner) {
		for (;;)
			getppid();
	}
	for (int tries = 0; !places && tries < 1000; tries++) {
		usleep(1000);
		for (uint64_t at = here - KIB; at < here; at += sizeof(uint64_t))
			places += !procfs_has_moved(sleeper, at);
	}
	for (uint64_t at = here - KIB; at < here; at += sizeof(uint64_t))
		places += !procfs_has_moved(spinner, at);
	kill(sleeper, SIGKILL);
	kill(spinner, SIGKILL);
	while (wait(NULL) > 0)
		;
	assert_int_equal(places, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ended_threads_go_once_their_events_are_drained),
		cmocka_unit_test(test_only_a_thread_that_still_waits_there_has_not_moved),
		cmocka_unit_test(test_living_thread_that_leads_no_process_keeps_its_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
