// SPDX-License-Identifier: Apache-2.0
/* Stacks in which one runtime has both interpreter frames and JIT frames. Ruby plays that part. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "base/bytes.h"
#include "lang/merge_frames.h"

#include <cmocka.h>

#define EVALUATOR_OFFSET 100
#define INTERPRETED_LINE 7
#define JIT_LINE 42

static struct binaries registry;
static struct binary binary = { .registry = &registry };
static struct file_tables tables = { .info.runtime = { .version = 301,
						       .evaluator[0] = { EVALUATOR_OFFSET, 1 } } };
static const struct file_version ruby = { &binary, .tables = &tables };
static const struct sample sample = { .space_hash = 1 };
static struct functions functions;
static struct merge_scratch scratch;
static frame_list frames;
static const struct walk walk = { .sample = &sample, .frames = &frames };
static byte_vec items;

static void add_item(uint16_t tag, const void *bytes, uint16_t size)
{
	const uint16_t header[] = { tag, size, 0, 0 };
	const uint64_t padding = 0;

	vec_append(&items, header, sizeof(header));
	if (size)
		vec_append(&items, bytes, size);
	vec_append(&items, &padding, -items.len % sizeof(padding));
}

/* What the walker writes for a call of the evaluator that runs one function. */
static void add_interpreted(const char *name)
{
	const uint64_t key = items.len + 1;
	const uint32_t line = INTERPRETED_LINE;

	add_item(TAG_FRAME, "", 0);
	add_item(TAG_NAME, name, strlen(name));
	add_item(TAG_FILE, "a.rb", strlen("a.rb"));
	add_item(TAG_VALIDATED, "", 0);
	add_item(PYROPROF_ITEM_KEY, &key, sizeof(key));
	add_item(TAG_LINES, &line, sizeof(line));
	add_item(TAG_ENTRY, "", 0);
}

static void push_evaluator(void)
{
	vec_push(&frames, { &ruby, EVALUATOR_OFFSET });
}

static void push_jit_frame(void)
{
	const char text[] = "hot\0a.rb";
	struct method *method = xzalloc(sizeof(*method) + sizeof(text));

	*method = (struct method){ &ruby_runtime, sizeof(*method) + sizeof(text), 1 };
	memcpy(method->text, text, sizeof(text));
	vec_push(&frames, functions_jit_frame(&functions, method, JIT_LINE));
	free(method);
}

static void merge(void)
{
	const struct walker_result walked = { &ruby, reader_of(items.at, items.len) };

	while (runtime_of(tables.info.runtime.language) != &ruby_runtime)
		tables.info.runtime.language++;
	functions_learn(&functions, &walked);
	assert_int_equal(merge_frames(&scratch, &functions, &walked, &walk, END_ROOT), END_ROOT);
}

static void assert_frame(size_t index, const char *name, uint64_t line)
{
	assert_true(index < frames.len);
	assert_non_null(frames.at[index].version->script);
	assert_string_equal(frames.at[index].version->script->name, name);
	assert_int_equal(frames.at[index].offset, line);
}

static int clear(void **state)
{
	(void)state;
	functions_sweep(&functions, UINT64_MAX);
	merge_scratch_free(&scratch);
	vec_free(&frames);
	vec_free(&items);
	return 0;
}

static void a_jit_frame_stays_between_interpreter_frames(void **state)
{
	(void)state;
	add_interpreted("inner");
	add_interpreted("outer");
	push_evaluator();
	push_jit_frame();
	push_evaluator();
	merge();
	assert_int_equal(frames.len, 3);
	assert_frame(0, "inner", INTERPRETED_LINE);
	assert_frame(1, "hot", JIT_LINE);
	assert_frame(2, "outer", INTERPRETED_LINE);
	assert_false(merge_lacks_frames(&walk));
}

static void a_position_that_jit_code_may_have_skipped_gives_no_line(void **state)
{
	(void)state;
	add_interpreted("outer");
	push_jit_frame();
	push_evaluator();
	merge();
	assert_frame(0, "hot", JIT_LINE);
	assert_frame(1, "outer", 0);
}

static void a_jit_frame_does_not_hide_missing_interpreter_frames(void **state)
{
	(void)state;
	push_jit_frame();
	push_evaluator();
	merge();
	assert_true(merge_lacks_frames(&walk));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_jit_frame_stays_between_interpreter_frames, clear),
		cmocka_unit_test_teardown(a_position_that_jit_code_may_have_skipped_gives_no_line,
					  clear),
		cmocka_unit_test_teardown(a_jit_frame_does_not_hide_missing_interpreter_frames,
					  clear),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
