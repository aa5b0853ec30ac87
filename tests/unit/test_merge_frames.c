// SPDX-License-Identifier: Apache-2.0
/* Where an interpreter's frames go among native and JIT ones. Stacks are written leaf first. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"
#include "lang/merge_frames.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define EVALUATOR 1000 /* its offset in the interpreter's file */
#define LINE 42 /* of every Ruby frame */

static struct binaries registry;
static struct binary file = { .registry = &registry, .kind = BINARY_FILE },
		     anonymous = { .registry = &registry, .kind = BINARY_ANONYMOUS };
static struct file_tables tables = { .info.runtime.evaluator = { { EVALUATOR, 100 } } };
static struct file_version interpreter = { .binary = &file, .tables = &tables },
			   library = { .binary = &file }, jit_code = { .binary = &anonymous },
			   greenlet;

/* A native frame's offset is its index here, except that the evaluator's is EVALUATOR. */
static const struct {
	const char *name;
	const struct file_version *version;
} natives[] = {
	{ "eval", &interpreter }, { "vm_call", &interpreter }, { "vm_main", &interpreter },
	{ "read", &library },	  { "qsort", &library },       { "main", &library },
	{ "jit", &jit_code },	  { "switch", &greenlet },
};

static const struct runtime *runtime;
static struct functions functions;
static struct merge_scratch scratch;
static frame_list frames;
static const struct sample sample = { .space_hash = 1 };
static const struct walk walk = { .sample = &sample, .frames = &frames };
static enum walk_end end;

static void use_runtime(const struct runtime *chosen)
{
	runtime = chosen;
	for (tables.info.runtime.language = 1; runtime_of(tables.info.runtime.language) != chosen;)
		tables.info.runtime.language++;
}

/* A name that is not in natives[] is that of a JIT function which the runtime has named. */
static struct frame native_frame(const char *name)
{
	size_t size = sizeof(struct method) + strlen(name) + 2;
	struct method *method;
	struct frame frame;

	for (size_t i = 0; i < ARRAY_SIZE(natives); i++) {
		if (!strcmp(name, natives[i].name))
			return (struct frame){ natives[i].version, i ?: EVALUATOR };
	}
	method = xzalloc(size);
	*method = (struct method){ runtime, size, 1 };
	memcpy(method->text, name, strlen(name) + 1);
	frame = functions_jit_frame(&functions, method, LINE);
	free(method);
	return frame;
}

static void add_item(byte_vec *items, uint16_t tag, uint32_t value, const void *bytes, size_t size)
{
	const struct pyroprof_item item = { .tag = tag, .size = size, .value = value };

	vec_append(items, &item, sizeof(item));
	vec_append(items, bytes, size);
	while (items->len % WORD_SIZE)
		vec_push(items, 0);
}

/*
 * Adds what a walker writes for @word. "|" ends one call of the evaluator, "..." cuts the walk,
 * "presumed" is TAG_PRESUMED, and "?" is a function that is never described.
 */
static void add_word(byte_vec *items, const char *word)
{
	uint64_t key = 0;

	if (!strcmp(word, "|")) {
		add_item(items, TAG_ENTRY, 0, "", 0);
	} else if (!strcmp(word, "...")) {
		add_item(items, PYROPROF_ITEM_CUT, 0, "", 0);
	} else if (!strcmp(word, "presumed")) {
		add_item(items, TAG_PRESUMED, 0, "", 0);
	} else {
		memcpy(&key, word, strnlen(word, sizeof(key)));
		add_item(items, TAG_FRAME, 0, "", 0);
		add_item(items, PYROPROF_ITEM_KEY, 0, &key, sizeof(key));
		add_item(items, TAG_NAME, 0, word, strlen(word));
		add_item(items, TAG_FILE, 0, "app", strlen("app"));
		add_item(items, TAG_LINES, 0, &(uint32_t){ LINE }, sizeof(uint32_t));
		if (*word != '?')
			add_item(items, TAG_VALIDATED, 0, "", 0);
	}
}

/* Returns the merged stack, and sets @end. */
static const char *merge(const char *native, enum walk_end native_end, const char *interpreted)
{
	struct walker_result result = { .version = &interpreter };
	static char text[256];
	byte_vec items = { 0 };
	char word[16], *at = text;
	int length;

	frames.len = 0;
	for (; sscanf(native, "%15s%n", word, &length) == 1; native += length)
		vec_push(&frames, native_frame(word));
	for (; sscanf(interpreted, "%15s%n", word, &length) == 1; interpreted += length)
		add_word(&items, word);
	result.items = reader_of(items.at, items.len);
	functions_learn(&functions, &result);
	end = merge_frames(&scratch, &functions, &result, &walk, native_end);
	vec_free(&items);
	vec_for_each(frame, &frames) {
		const struct script *script = frame->version->script;

		at += sprintf(at, "%s%s", at == text ? "" : " ",
			      script ? script->name : natives[frame->offset % EVALUATOR].name);
	}
	return text;
}

static int set_up(void **state)
{
	static const char path[] = "/site-packages/greenlet/_greenlet.cpython-311.so";

	(void)state;
	greenlet.binary = xzalloc(sizeof(struct binary) + sizeof(path));
	memcpy(greenlet.binary->path, path, sizeof(path));
	greenlet.binary->registry = &registry;
	use_runtime(&python_runtime);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	free(greenlet.binary);
	functions_sweep(&functions, UINT64_MAX);
	merge_scratch_free(&scratch);
	vec_free(&frames);
	return 0;
}

static void test_interpreted_frames_replace_the_evaluator_that_ran_them(void **state)
{
	(void)state;
	assert_string_equal(merge("read vm_call eval vm_main main", END_ROOT, "inner outer |"),
			    "read vm_call inner outer vm_main main");
	assert_int_equal(end, END_ROOT);
	assert_false(merge_lacks_frames(&walk));
}

static void test_interpreters_own_frames_between_two_evaluators_are_left_out(void **state)
{
	(void)state;
	assert_string_equal(merge("eval vm_call vm_call eval main", END_ROOT, "inner | outer |"),
			    "inner outer main");
}

static void test_library_that_calls_back_stays_between_its_caller_and_callee(void **state)
{
	(void)state;
	assert_string_equal(
		merge("eval vm_call qsort vm_call eval main", END_ROOT, "compare | sort top |"),
		"compare vm_call qsort vm_call sort top main");
}

static void test_whole_stacks_are_matched_from_the_root(void **state)
{
	(void)state;
	assert_string_equal(merge("eval qsort eval main", END_ROOT, "sort |"),
			    "eval qsort sort main");
	assert_string_equal(merge("eval qsort eval main", END_ROOT, "new | compare | sort |"),
			    "new compare qsort sort main");
}

static void test_interpreted_frames_go_on_past_the_end_of_the_copied_stack(void **state)
{
	(void)state;
	assert_string_equal(merge("read eval qsort", END_COPY, "compare | sort | top |"),
			    "read compare qsort sort top");
	assert_int_equal(end, END_COPY);
}

static void test_stack_ends_where_the_walker_was_cut(void **state)
{
	(void)state;
	assert_string_equal(merge("read eval qsort eval main", END_ROOT, "compare | ..."),
			    "read compare");
	assert_int_equal(end, END_INTERPRETER);
}

static void test_presumed_frames_are_used_only_by_a_thread_in_the_evaluator(void **state)
{
	(void)state;
	assert_string_equal(merge("read vm_main main", END_ROOT, "presumed top |"),
			    "read vm_main main");
	assert_string_equal(merge("read eval main", END_ROOT, "presumed top |"), "read top main");
}

static void test_greenlets_stack_has_its_root_at_the_switch(void **state)
{
	(void)state;
	assert_string_equal(merge("eval switch eval vm_main", END_COPY, "task |"), "task switch");
	assert_int_equal(end, END_ROOT);
}

static void test_unnamed_function_or_bare_evaluator_counts_as_missing_frames(void **state)
{
	(void)state;
	assert_string_equal(merge("eval main", END_ROOT, "? top |"), "[unknown] top main");
	assert_true(merge_lacks_frames(&walk));
	assert_string_equal(merge("eval main", END_ROOT, ""), "eval main");
	assert_true(merge_lacks_frames(&walk));
	merge("read vm_main main", END_ROOT, "");
	assert_false(merge_lacks_frames(&walk));
}

static void test_named_jit_frames_stay_between_interpreted_ones(void **state)
{
	(void)state;
	assert_string_equal(
		merge("hot_leaf eval hot_loop eval main", END_ROOT, "cold | caller top |"),
		"hot_leaf cold hot_loop caller top main");
	assert_int_equal(end, END_ROOT);
	assert_false(merge_lacks_frames(&walk));
}

/* Ruby's JIT keeps the interpreter's frames, but not the position of the innermost. */
static void test_ruby_frame_that_runs_as_jit_code_has_no_line(void **state)
{
	(void)state;
	use_runtime(&ruby_runtime);
	assert_string_equal(merge("jit eval main", END_ROOT, "hot top |"), "jit hot top main");
	assert_int_equal(frames.at[1].offset, 0);
	assert_int_equal(frames.at[2].offset, LINE);
	assert_string_equal(merge("eval jit eval main", END_ROOT, "cold | hot top |"),
			    "cold jit hot top main");
	assert_int_equal(frames.at[0].offset, LINE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_interpreted_frames_replace_the_evaluator_that_ran_them),
		TEST(test_interpreters_own_frames_between_two_evaluators_are_left_out),
		TEST(test_library_that_calls_back_stays_between_its_caller_and_callee),
		TEST(test_whole_stacks_are_matched_from_the_root),
		TEST(test_interpreted_frames_go_on_past_the_end_of_the_copied_stack),
		TEST(test_stack_ends_where_the_walker_was_cut),
		TEST(test_presumed_frames_are_used_only_by_a_thread_in_the_evaluator),
		TEST(test_greenlets_stack_has_its_root_at_the_switch),
		TEST(test_unnamed_function_or_bare_evaluator_counts_as_missing_frames),
		TEST(test_named_jit_frames_stay_between_interpreted_ones),
		TEST(test_ruby_frame_that_runs_as_jit_code_has_no_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
