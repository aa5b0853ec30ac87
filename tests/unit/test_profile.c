// SPDX-License-Identifier: Apache-2.0
/* The profile builder, and what an output does between being opened and being written. */
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pprof/value.h"
#include "report/output.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

static int new_profile(void **state)
{
	*state = profile_new();
	profile_add_type(*state, "samples", "count");
	profile_add_type(*state, "cpu", "nanoseconds");
	return 0;
}

static int free_profile(void **state)
{
	profile_free(*state);
	return 0;
}

static uint64_t add_named(struct profile *profile, const char *name)
{
	return profile_add_location(profile, 0, 0, &(struct profile_line){ .name = name }, 1);
}

static const char *name_at(struct profile *profile, uint64_t location_id, size_t line)
{
	const Pprof__Profile *message = profile_message(profile);
	uint64_t id = message->location[location_id - 1]->line[line]->function_id;

	return message->string_table[message->function[id - 1]->name];
}

static void equal_samples_add_up(void **state)
{
	uint64_t stack[] = { add_named(*state, "leaf"), add_named(*state, "main") };
	const Pprof__Profile *message;

	profile_add_sample(*state, stack, 2, (int64_t[]){ 1, 10 }, (struct profile_labels){ 0 });
	profile_add_sample(*state, stack, 2, (int64_t[]){ 2, 25 }, (struct profile_labels){ 0 });
	message = profile_message(*state);
	assert_int_equal(message->n_sample, 1);
	assert_int_equal(message->sample[0]->value[0], 3);
	assert_int_equal(message->sample[0]->value[1], 35);
	assert_memory_equal(message->sample[0]->location_id, stack, sizeof(stack));
}

static void labels_keep_samples_apart(void **state)
{
	const struct profile_label labels[] = {
		{ .key = "pid", .number = 7 },
		{ .key = "pid", .number = 8 },
		{ .key = "pid", .text = "7" },
		{ .key = "tid", .number = 7 },
	};
	uint64_t leaf = add_named(*state, "leaf");

	for (size_t i = 0; i < 2 * ARRAY_SIZE(labels); i++)
		profile_add_sample(*state, &leaf, 1, (int64_t[]){ 1, 1 },
				   profile_add_labels(*state, &labels[i / 2], 1));
	assert_int_equal(profile_message(*state)->n_sample, ARRAY_SIZE(labels));
	assert_int_equal(profile_message(*state)->sample[1]->label[0]->num, 8);
}

static void locations_share_functions_and_keep_inlining_order(void **state)
{
	struct profile_line lines[] = { { .name = "inner", .line = 3 }, { .name = "outer" } };
	uint64_t first = profile_add_location(*state, 0, 0x10, lines, 2);

	assert_int_equal(profile_add_location(*state, 0, 0x10, lines, 2), first);
	assert_int_equal(profile_add_location(*state, 0, 0x20, lines, 2), first + 1);
	assert_int_equal(profile_message(*state)->n_function, 2);
	assert_string_equal(name_at(*state, first, 0), "inner");
	assert_string_equal(name_at(*state, first, 1), "outer");
}

static void a_location_without_lines_is_named_by_file_offset(void **state)
{
	struct profile_mapping mapping = {
		.file = "/lib/libfoo.so", .start = 0x7000, .limit = 0x9000, .file_offset = 0x1000
	};
	uint64_t id = profile_add_mapping(*state, &mapping);

	assert_int_equal(profile_add_mapping(*state, &mapping), id);
	assert_true(profile_message(*state)->mapping[0]->has_functions);
	assert_string_equal(name_at(*state, profile_add_location(*state, id, 0x7a30, NULL, 0), 0),
			    "libfoo.so+0x1a30");
	assert_string_equal(name_at(*state, profile_add_location(*state, 0, 0xbeef, NULL, 0), 0),
			    "0xbeef");
}

static void strings_are_copied_and_made_valid(void **state)
{
	char name[] = "caf\xc3";
	uint64_t id = add_named(*state, name);

	name[0] = 'x';
	assert_string_equal(name_at(*state, id, 0), "caf\xef\xbf\xbd");
	assert_int_equal(add_named(*state, "caf\xff"), id);
	assert_string_equal(name_at(*state, add_named(*state, NULL), 0), "");
}

static void values_read_in_their_units(void **state)
{
	char text[VALUE_TEXT_SIZE];

	(void)state;
	assert_string_equal(value_format(999, "nanoseconds", text), "999 ns");
	assert_string_equal(value_format(1500, "microseconds", text), "1.50 ms");
	assert_string_equal(value_format(90, "seconds", text), "90.00 s");
	assert_string_equal(value_format(3145728, "bytes", text), "3.00 MiB");
	assert_string_equal(value_format(1234567, "count", text), "1234567");
}

static size_t count_matches(const char *directory, const char *pattern)
{
	char *path = xasprintf("%s/%s", directory, pattern);
	glob_t found = { 0 };
	size_t count = glob(path, 0, NULL, &found) ? 0 : found.gl_pathc;

	globfree(&found);
	free(path);
	return count;
}

/* So a kill leaves nothing behind, and a profiled command inherits nothing. */
static void an_open_output_holds_no_file_and_no_descriptor(void **state)
{
	char directory[] = "/tmp/pyroprof-test-XXXXXX";
	char *path = xasprintf("%s/out.folded", mkdtemp(directory));
	size_t descriptors = count_matches("/proc/self/fd", "*");
	struct error error;
	struct output *output = output_open(path, &error);

	assert_non_null(output);
	assert_int_equal(count_matches("/proc/self/fd", "*"), descriptors);
	assert_int_equal(count_matches(directory, "*") + count_matches(directory, ".[!.]*"), 0);
	assert_int_equal(output_write(output, *state, &(struct view_options){ 0 }, &error), 0);
	output_close(output);
	assert_int_equal(unlink(path), 0);
	assert_int_equal(rmdir(directory), 0);
	free(path);
}

/* As in: pyroprof record -o build/x.html -- make clean all */
static void an_output_survives_its_directory_being_made_again(void **state)
{
	char directory[] = "/tmp/pyroprof-test-XXXXXX";
	char *path = xasprintf("%s/out.pb.gz", mkdtemp(directory));
	const struct view_options view = { 0 };
	struct error error;
	struct output *output = output_open(path, &error);

	assert_int_equal(rmdir(directory), 0);
	assert_int_equal(output_write(output, *state, &view, &error), -1);
	assert_non_null(strstr(error.text, "directory does not exist"));
	assert_int_equal(mkdir(directory, S_IRWXU), 0);
	assert_int_equal(output_write(output, *state, &view, &error), 0);
	output_close(output);
	assert_int_equal(unlink(path), 0);
	assert_int_equal(rmdir(directory), 0);
	free(path);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, new_profile, free_profile)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(equal_samples_add_up),
		TEST(labels_keep_samples_apart),
		TEST(locations_share_functions_and_keep_inlining_order),
		TEST(a_location_without_lines_is_named_by_file_offset),
		TEST(strings_are_copied_and_made_valid),
		TEST(values_read_in_their_units),
		TEST(an_open_output_holds_no_file_and_no_descriptor),
		TEST(an_output_survives_its_directory_being_made_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
