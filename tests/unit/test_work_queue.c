// SPDX-License-Identifier: Apache-2.0
/* The work queue's order, deadline and ownership. A semaphore stands in for a call that hangs. */
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/work_queue.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define DEADLINE_NS (20 * NS_PER_MS)
#define PATIENCE_MS 30000 /* for what should take no time, on a host that may be busy */

#define COUNT(counter) __atomic_add_fetch(&(counter), 1, __ATOMIC_SEQ_CST)
#define LOAD(counter) __atomic_load_n(&(counter), __ATOMIC_SEQ_CST)
#define wait_until(condition)                                        \
	do {                                                         \
		for (int waited_ms = 0; !(condition); waited_ms++) { \
			assert_in_range(waited_ms, 0, PATIENCE_MS);  \
			usleep(1000);                                \
		}                                                    \
	} while (0)

struct job {
	struct task task;
	bool hangs;
	sem_t gate;
	unsigned int turn; /* atomic; from 1, or 0 until it starts */
	unsigned int turn_on_thread;
};

static struct {
	unsigned int started, freed, threads, threads_ended, warnings, recoveries;
} counts;

static struct work_type type;
static struct workers workers;
static struct work_queue queue;
static VEC(struct job *) jobs; /* those that the test still holds */
static unsigned int jobs_made;

static void run_job(struct task *task, void **scratch)
{
	struct job *job = (struct job *)task;

	if (!*scratch) {
		*scratch = xzalloc(sizeof(unsigned int));
		COUNT(counts.threads);
	}
	job->turn_on_thread = ++*(unsigned int *)*scratch;
	__atomic_store_n(&job->turn, COUNT(counts.started), __ATOMIC_SEQ_CST);
	if (job->hangs)
		sem_wait(&job->gate);
}

static void free_job(struct task *task)
{
	free(task);
	COUNT(counts.freed);
}

static void free_scratch(void *scratch)
{
	free(scratch);
	COUNT(counts.threads_ended);
}

static void log_job(const struct task *task, bool recovered)
{
	(void)task;
	counts.warnings += !recovered;
	counts.recoveries += recovered;
}

static struct job *add_job(uint64_t process, bool hangs)
{
	struct job *job = xzalloc(sizeof(*job));

	job->task = (struct task){ .run = run_job, .free = free_job, .serial = process };
	job->hangs = hangs;
	sem_init(&job->gate, 0, 0);
	vec_push(&jobs, job);
	jobs_made++;
	work_queue_submit(&queue, &job->task);
	return job;
}

static struct job *submit(uint64_t process)
{
	return add_job(process, false);
}

/* Returns once the job is running. */
static struct job *block(uint64_t process)
{
	struct job *job = add_job(process, true);

	wait_until(LOAD(job->turn));
	return job;
}

static void await(const struct job *job)
{
	wait_until(task_state(&job->task) == TASK_DONE);
}

static void unblock(struct job *job)
{
	sem_post(&job->gate);
	await(job);
}

static void pass_deadline(void)
{
	usleep(DEADLINE_NS / 1000 + 1000);
	work_queue_poll(&queue);
}

static void release_jobs(void)
{
	vec_for_each(job, &jobs) {
		sem_post(&(*job)->gate);
		task_release(&(*job)->task);
	}
	vec_free(&jobs);
}

static int set_up(void **state)
{
	(void)state;
	memset(&counts, 0, sizeof(counts));
	jobs_made = 0;
	type = (struct work_type){ .thread_name = "test",
				   .loss = "this test passes",
				   .deadline_ns = DEADLINE_NS,
				   .max_hung = 2,
				   .free_scratch = free_scratch,
				   .log = log_job };
	workers_init(&workers);
	queue = (struct work_queue){ .type = &type, .workers = &workers };
	return 0;
}

/* After any test, every task must be freed and every thread must end. */
static int tear_down(void **state)
{
	(void)state;
	release_jobs();
	work_queue_close(&queue);
	workers_free(&workers);
	wait_until(LOAD(counts.freed) == jobs_made);
	wait_until(LOAD(counts.threads_ended) == LOAD(counts.threads));
	return 0;
}

static void test_tasks_run_in_order_on_one_thread_that_keeps_its_scratch(void **state)
{
	(void)state;
	for (int i = 0; i < 100; i++)
		submit(i % 3);
	for (size_t i = 0; i < jobs.len; i++) {
		await(jobs.at[i]);
		assert_int_equal(jobs.at[i]->turn_on_thread, i + 1);
	}
}

static void test_owner_is_woken_once_the_queue_has_run_everything(void **state)
{
	struct pollfd wake = { .fd = workers.wake, .events = POLLIN };
	struct job *first = block(1), *last = add_job(2, true);

	(void)state;
	unblock(first);
	assert_int_equal(poll(&wake, 1, 0), 0);
	sem_post(&last->gate);
	assert_int_equal(poll(&wake, 1, PATIENCE_MS), 1);
	assert_int_equal(task_state(&last->task), TASK_DONE);
	workers_sweep(&workers, true);
	assert_int_equal(poll(&wake, 1, 0), 0);
}

/* The deadline is longer than the host has been up, as it is for a daemon started at boot. */
static void test_task_is_pending_until_its_deadline(void **state)
{
	struct job *slow;

	(void)state;
	type.deadline_ns = now_ns() + 3600 * NS_PER_SEC;
	slow = block(1);
	submit(2);
	pass_deadline();
	assert_int_equal(task_state(&slow->task), TASK_PENDING);
	assert_int_equal(workers.pending, 2);
}

static void test_progress_starts_the_deadline_again(void **state)
{
	struct job *slow = block(1);
	uint64_t noted_at;

	(void)state;
	usleep(2 * DEADLINE_NS / 1000);
	noted_at = now_ns();
	task_note_progress(&slow->task);
	work_queue_poll(&queue);
	/* A busy host may keep this thread off the CPU for a whole deadline. */
	assert_true(task_state(&slow->task) == TASK_PENDING || now_ns() - noted_at >= DEADLINE_NS);
}

static void test_tasks_behind_a_hung_one_go_on_in_order_on_a_new_thread(void **state)
{
	struct job *hung = block(1), *second = submit(2), *third = submit(3);

	(void)state;
	pass_deadline();
	await(third);
	assert_int_equal(task_state(&hung->task), TASK_HUNG);
	assert_int_equal(work_queue_count_hung(&queue), 1);
	assert_int_equal(second->turn_on_thread, 1);
	assert_int_equal(third->turn_on_thread, 2);
}

static void test_process_with_a_hung_task_is_skipped_until_that_returns(void **state)
{
	struct job *hung = block(1), *queued = submit(1);

	(void)state;
	pass_deadline();
	assert_int_equal(task_state(&queued->task), TASK_SKIPPED);
	assert_int_equal(task_state(&submit(1)->task), TASK_SKIPPED);
	unblock(hung);
	assert_int_equal(LOAD(counts.started), 1);
	work_queue_submit(&queue, &queued->task);
	await(queued);
}

static void test_task_of_no_process_is_not_skipped_for_another(void **state)
{
	(void)state;
	block(0);
	pass_deadline();
	await(submit(0));
}

static void test_everything_is_skipped_at_the_limit_on_hung_tasks(void **state)
{
	(void)state;
	for (uint64_t process = 1; process <= type.max_hung; process++) {
		block(process);
		pass_deadline();
	}
	assert_int_equal(task_state(&submit(9)->task), TASK_SKIPPED);
}

static void test_hung_task_that_returns_is_done_and_gives_up_its_thread(void **state)
{
	struct job *hung = block(1);

	(void)state;
	pass_deadline();
	workers_sweep(&workers, false);
	workers_sweep(&workers, false);
	assert_true(counts.warnings == 1 && counts.recoveries == 0);
	unblock(hung);
	assert_int_equal(work_queue_count_hung(&queue), 0);
	workers_sweep(&workers, false);
	assert_true(counts.warnings == 1 && counts.recoveries == 1);
	wait_until(LOAD(counts.threads_ended) == 1);
	assert_int_equal(LOAD(counts.freed), 0);
}

/* Its owner may already have given up on the process, and the log must say why. */
static void test_hang_is_logged_even_if_it_ends_before_the_next_sweep(void **state)
{
	struct job *hung = block(1);

	(void)state;
	pass_deadline();
	unblock(hung);
	workers_sweep(&workers, false);
	assert_int_equal(counts.warnings, 1);
}

static void test_hang_that_is_shorter_than_the_logs_delay_is_not_logged(void **state)
{
	struct job *hung;

	(void)state;
	type.log_after_ns = 3600 * NS_PER_SEC;
	hung = block(1);
	pass_deadline();
	workers_sweep(&workers, false);
	unblock(hung);
	workers_sweep(&workers, false);
	assert_int_equal(counts.warnings + counts.recoveries, 0);
}

static void test_closed_queue_runs_what_is_pending_and_then_frees_it(void **state)
{
	struct job *slow = block(1);

	(void)state;
	submit(2);
	work_queue_close(&queue);
	while (jobs.len)
		task_release(&jobs.at[--jobs.len]->task);
	assert_int_equal(LOAD(counts.freed), 0);
	sem_post(&slow->gate);
	wait_until(LOAD(counts.freed) == 2);
	assert_int_equal(LOAD(counts.started), 2);
	await(submit(3));
}

static void test_idle_thread_ends_and_the_next_task_starts_another(void **state)
{
	(void)state;
	type.idle_ns = NS_PER_MS;
	for (unsigned int round = 1; round <= 3; round++) {
		await(submit(1));
		wait_until(LOAD(counts.threads_ended) == round);
	}
}

static void test_no_task_is_lost_to_a_thread_that_is_just_ending(void **state)
{
	(void)state;
	type.deadline_ns = 0;
	type.idle_ns = 20000;
	for (unsigned int i = 0; i < 200; i++) {
		struct job *job = submit(1);

		assert_int_equal(work_queue_wait(&queue, now_ns() + PATIENCE_MS * NS_PER_MS), 0);
		assert_int_equal(task_state(&job->task), TASK_DONE);
		usleep(i % 100);
	}
}

static void test_owner_that_waits_can_give_up_by_itself(void **state)
{
	struct job *hung, *next;

	(void)state;
	type.deadline_ns = 0;
	hung = block(1);
	next = submit(2);
	assert_int_equal(work_queue_wait(&queue, now_ns() + NS_PER_MS), 2);
	work_queue_give_up(&queue);
	assert_int_equal(work_queue_wait(&queue, now_ns() + PATIENCE_MS * NS_PER_MS), 0);
	assert_int_equal(task_state(&hung->task), TASK_HUNG);
	assert_int_equal(task_state(&next->task), TASK_DONE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_tasks_run_in_order_on_one_thread_that_keeps_its_scratch),
		TEST(test_owner_is_woken_once_the_queue_has_run_everything),
		TEST(test_task_is_pending_until_its_deadline),
		TEST(test_progress_starts_the_deadline_again),
		TEST(test_tasks_behind_a_hung_one_go_on_in_order_on_a_new_thread),
		TEST(test_process_with_a_hung_task_is_skipped_until_that_returns),
		TEST(test_task_of_no_process_is_not_skipped_for_another),
		TEST(test_everything_is_skipped_at_the_limit_on_hung_tasks),
		TEST(test_hung_task_that_returns_is_done_and_gives_up_its_thread),
		TEST(test_hang_is_logged_even_if_it_ends_before_the_next_sweep),
		TEST(test_hang_that_is_shorter_than_the_logs_delay_is_not_logged),
		TEST(test_closed_queue_runs_what_is_pending_and_then_frees_it),
		TEST(test_idle_thread_ends_and_the_next_task_starts_another),
		TEST(test_no_task_is_lost_to_a_thread_that_is_just_ending),
		TEST(test_owner_that_waits_can_give_up_by_itself),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
