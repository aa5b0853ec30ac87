// SPDX-License-Identifier: Apache-2.0
/* A runtime whose one frame is a word of this process, read as a target's would be. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <stdio.h>
#include <unistd.h>

#include "lang/jit/pace.h"
#include "lang/jit/reader.h"

#include <cmocka.h>

#define FAR (64 * KIB / sizeof(uint64_t)) /* on another page */

static volatile uint64_t words[2 * FAR], epoch;

static void *open_words(struct jit *jit)
{
	return jit_alloc(jit, 1);
}

static uint64_t read_epoch(struct jit *jit)
{
	return jit_word(jit, (uintptr_t)&epoch);
}

static enum walk_end unwind_frames(struct jit *jit, struct unwind_request *request)
{
	jit_add_frame(request, NULL, jit_word(jit, jit_first_frame_state(request).pc));
	return END_ROOT;
}

static const struct jit_ops ops = { .open = open_words,
				    .epoch = read_epoch,
				    .unwind_frames = unwind_frames };
static const struct runtime runtime = { .jit = &ops };

static struct unwind_request sample_at(size_t index)
{
	struct unwind_request request = { .time = now_ns() };

	request.sample.registers.value[REGISTER_PC] = (uintptr_t)&words[index];
	return request;
}

/* Does the worker's part, with @request or with none. */
static void read_process(struct jit *jit, struct unwind_request *request)
{
	struct jit_read *read = jit_read_new(jit, 1);

	if (request)
		vec_push(&jit->requests, request);
	read->task.run(&read->task, NULL);
	jit->requests.len = 0;
	free(read);
}

/* Returns the frame, or 0 if the request needs the worker. */
static uint64_t serve(struct jit *jit, struct unwind_request request)
{
	uint64_t frame = jit_unwind_from_snapshot(jit, &request) ? request.jit_frames.at[0].at : 0;

	vec_free(&request.jit_frames);
	return frame;
}

/* Returns a process whose word 0 has been sampled once. */
static struct jit *warm_jit(void)
{
	struct jit *jit = xzalloc(sizeof(*jit));
	struct unwind_request first = sample_at(0);

	words[0] = 11;
	words[FAR] = 22;
	epoch = 0;
	jit->pid = jit->task = getpid();
	jit->code_map.runtime = &runtime;
	read_process(jit, &first);
	assert_int_equal(first.jit_frames.len, 1);
	vec_free(&first.jit_frames);
	return jit;
}

/* The kernel's count of this process's calls to read() and its kin. */
static unsigned long count_reads(void)
{
	FILE *file = fopen("/proc/self/io", "re");
	char line[64] = "";

	if (!file)
		skip();
	while (!starts_with(line, "syscr:"))
		assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + strlen("syscr:"), NULL, 10);
}

static void test_warm_samples_cost_no_read(void **state)
{
	unsigned long start = count_reads(), counting = count_reads() - start;
	struct jit *jit = warm_jit();
	struct unwind_request request = sample_at(0);

	(void)state;
	start = count_reads();
	read_process(jit, NULL);
	assert_true(count_reads() - start > counting);
	start = count_reads();
	for (size_t i = 0; i < 1000; i++) {
		/* A request gives up the snapshot if this thread is preempted for long. */
		uint64_t covers_until = jit->covers_until;

		assert_true(serve(jit, request) == 11 || !jit->covers_until);
		jit->covers_until = covers_until;
	}
	assert_int_equal(count_reads() - start, counting);
	jit_free(jit);
}

static void test_a_snapshot_serves_no_later_sample(void **state)
{
	struct jit *jit = warm_jit();
	struct unwind_request request;

	(void)state;
	words[0] = 33;
	request = sample_at(0);
	assert_int_equal(serve(jit, request), 0);
	read_process(jit, NULL);
	assert_int_equal(serve(jit, request), 33);
	jit_free(jit);
}

static void test_a_page_that_is_new_or_long_unused_needs_the_worker(void **state)
{
	struct jit *jit = warm_jit();
	struct unwind_request near = sample_at(0), far = sample_at(FAR);

	(void)state;
	read_process(jit, NULL);
	assert_int_equal(serve(jit, far), 0);
	for (size_t i = 0; i < 20; i++)
		read_process(jit, NULL);
	assert_int_equal(serve(jit, near), 0);
	jit_free(jit);
}

static void test_a_snapshot_notes_a_new_epoch(void **state)
{
	struct jit *jit = warm_jit();
	uint64_t before = now_ns();

	(void)state;
	read_process(jit, NULL);
	assert_true(jit->stable_since < before);
	epoch = 1;
	read_process(jit, NULL);
	assert_true(jit->stable_since >= before);
	jit_free(jit);
}

/* Reads a process at its own pace for @seconds. Returns the last tick, in ms. */
static uint64_t run_for(struct jit_pace *pace, uint64_t *now, uint64_t seconds, size_t unnamed)
{
	for (uint64_t end = *now + seconds * NS_PER_SEC; *now < end;) {
		*now += jit_pace_tick_ns(pace);
		for (size_t i = 0; i < 100; i++)
			jit_pace_count(pace, i >= unnamed);
		jit_pace_update(pace, *now, 0);
	}
	return jit_pace_tick_ns(pace) / NS_PER_MS;
}

static void test_only_a_calm_process_is_read_seldom(void **state)
{
	struct jit_pace pace = { 0 };
	uint64_t now = 1000 * NS_PER_SEC;

	(void)state;
	assert_int_equal(run_for(&pace, &now, 1, 0), 20);
	assert_int_equal(run_for(&pace, &now, 60, 1), 20);
	assert_int_equal(run_for(&pace, &now, 60, 0), 270);
	assert_int_equal(run_for(&pace, &now, 1, 20), 20);
	assert_int_equal(run_for(&pace, &now, 60, 0), 270);
	jit_pace_update(&pace, now, now);
	assert_int_equal(jit_pace_tick_ns(&pace), 20 * NS_PER_MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_warm_samples_cost_no_read),
		cmocka_unit_test(test_a_snapshot_serves_no_later_sample),
		cmocka_unit_test(test_a_page_that_is_new_or_long_unused_needs_the_worker),
		cmocka_unit_test(test_a_snapshot_notes_a_new_epoch),
		cmocka_unit_test(test_only_a_calm_process_is_read_seldom),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
