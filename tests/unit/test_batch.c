// SPDX-License-Identifier: Apache-2.0
/*
 * The order of a batch's samples. Stored cursors are offsets into it, so it is part of the format
 * in docs/developers/storage.md. Label names are spelled out, so that a renamed one fails too.
 */
#include <setjmp.h>
#include <stdarg.h>

#include "pprof/pprof.h"
#include "sink/batch.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define LABELS(...) ((const struct profile_label[]){ __VA_ARGS__ })
#define ADD(...) add(LABELS(__VA_ARGS__), ARRAY_SIZE(LABELS(__VA_ARGS__)))
#define TEXT(name, value)                      \
	{                                      \
		.key = (name), .text = (value) \
	}

static struct profile *profile;
static struct batch *batch;
static char next_letter;

/* Samples are known by letters, from 'a' on, which they carry as their values. */
static void add(const struct profile_label *labels, size_t count)
{
	const struct profile_line line = { .name = (char[]){ next_letter, '\0' } };
	uint64_t location = profile_add_location(profile, 0, 0, &line, 1);

	profile_add_sample(profile, &location, 1, &(int64_t){ next_letter++ },
			   profile_add_labels(profile, labels, count));
}

/* Returns the samples' letters by offset, with a blank between one series and the next. */
static const char *letters(const struct batch *of)
{
	static char text[64];
	char *end = text;

	for (size_t offset = 0; offset < of->sample_count; offset++) {
		if (offset && batch_series(of, offset)->first == offset)
			*end++ = ' ';
		*end++ = (char)compact_values(of->profile, offset)[0];
	}
	*end = '\0';
	return text;
}

static const char *order(void)
{
	batch = batch_import(profile_message(profile), true);
	return letters(batch);
}

static int set_up(void **state)
{
	(void)state;
	profile = profile_new();
	profile_add_type(profile, "cpu", "nanoseconds");
	batch = NULL;
	next_letter = 'a';
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	batch_release(batch);
	profile_free(profile);
	return 0;
}

static void test_series_and_their_samples_keep_the_order_of_first_appearance(void **state)
{
	(void)state;
	ADD(TEXT("service_name", "web"));
	ADD(TEXT("service_name", "api"));
	add(NULL, 0);
	ADD(TEXT("service_name", "api"));
	ADD(TEXT("service_name", "web"));
	ADD(TEXT("service_name", "api"));
	assert_string_equal(order(), "ae bdf c");
	assert_string_equal(pairs_get(&batch_series(batch, 4)->labels, "service_name"), "api");
}

static void test_five_labels_of_a_sample_make_no_series(void **state)
{
	static const char *const names[] = { "comm", "process.executable.name", "thread_name",
					     "span_id", "trace_id" };

	(void)state;
	ADD(TEXT("pod", "1"));
	ADD(TEXT("pod", "2"));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		ADD(TEXT("pod", "1"), TEXT(names[i], "x"));
	assert_string_equal(order(), "acdefg b");
}

static void test_any_other_text_label_makes_a_series(void **state)
{
	(void)state;
	ADD(TEXT("pod", "1"));
	ADD(TEXT("pod", "1"), TEXT("span_name", "x"));
	ADD(TEXT("pod", "1"), TEXT("cause", "x"));
	ADD(TEXT("pod", "1"));
	assert_string_equal(order(), "ad b c");
}

static void test_numeric_label_makes_no_series(void **state)
{
	(void)state;
	ADD(TEXT("pod", "1"), { .key = "pid", .number = 7 });
	ADD(TEXT("pod", "2"));
	ADD(TEXT("pod", "1"), { .key = "pid", .number = 8 });
	assert_string_equal(order(), "ac b");
}

static void test_order_of_a_samples_labels_does_not_matter(void **state)
{
	(void)state;
	ADD(TEXT("pod", "1"), TEXT("zone", "2"));
	ADD(TEXT("pod", "2"), TEXT("zone", "1"));
	ADD(TEXT("zone", "2"), TEXT("pod", "1"));
	assert_string_equal(order(), "ac b");
}

static void test_labels_that_read_alike_when_joined_are_different_series(void **state)
{
	(void)state;
	ADD(TEXT("ab", "c"));
	ADD(TEXT("a", "bc"));
	assert_string_equal(order(), "a b");
}

static void test_equal_samples_of_a_stored_profile_keep_an_offset_each(void **state)
{
	struct compact_profile *compact = profile_compact(profile);

	(void)state;
	ADD(TEXT("pod", "1"));
	compact_append_sample(compact, compact->samples.at[0], &(int64_t){ 'b' });
	assert_string_equal(order(), "ab");
}

/* A cursor that a sink saves while it sends from memory must hold for the file too. */
static void test_new_batch_is_by_service_and_its_file_has_the_same_offsets(void **state)
{
	struct arena arena = { 0 };
	byte_vec bytes = { 0 };
	struct batch *fresh;
	struct error error;

	(void)state;
	ADD(TEXT("service_name", "web"), TEXT("pod", "1"));
	ADD(TEXT("service_name", "api"), TEXT("pod", "2"));
	ADD(TEXT("service_name", "web"), TEXT("pod", "3"));
	ADD(TEXT("service_name", "web"), TEXT("pod", "1"), TEXT("comm", "x"));
	fresh = batch_new(profile);
	profile = NULL;
	assert_string_equal(letters(fresh), "ad c b");
	compact_pack(&bytes, fresh->profile);
	batch = batch_import(pprof_decode(&bytes, &arena, &error), true);
	assert_string_equal(letters(batch), "ad c b");
	batch_release(fresh);
	arena_free(&arena);
	vec_free(&bytes);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_series_and_their_samples_keep_the_order_of_first_appearance),
		TEST(test_five_labels_of_a_sample_make_no_series),
		TEST(test_any_other_text_label_makes_a_series),
		TEST(test_numeric_label_makes_no_series),
		TEST(test_order_of_a_samples_labels_does_not_matter),
		TEST(test_labels_that_read_alike_when_joined_are_different_series),
		TEST(test_equal_samples_of_a_stored_profile_keep_an_offset_each),
		TEST(test_new_batch_is_by_service_and_its_file_has_the_same_offsets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
