// SPDX-License-Identifier: Apache-2.0
/* What one table of options gives: parsing by GNU's conventions, errors, help and completions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/options.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define PARSE(...) parse((char *[]){ "demo", __VA_ARGS__, NULL })
#define assert_printed(text) assert_non_null(strstr(printed, text))

static struct settings {
	bool quiet;
	const char *output, *flag_typed;
	text_list tags;
	uint64_t count, window_ns, colour;
} settings;

static struct usage usage;
static char printed[4096]; /* on both standard streams */
static char *operands[8];

static int note_flag(const struct option_use *use, struct error *error)
{
	(void)error;
	((struct settings *)use->object)->flag_typed = use->flag;
	return 0;
}

#define OWNER struct settings
static const struct option_row first_table[] = {
	{ "quiet", 'q', NULL, "say less", SETS(quiet, FLAG) },
	{ "output", 'o', "FILE", "write to FILE", SETS(output, PATH) },
	{ "tag", 0, "TEXT", "add a tag", SETS(tags, TEXTS) },
	{ 0 },
};

static const struct option_row second_table[] = {
	{ "count", 'n', "N", "stop after N", SETS(count, COUNT) },
	{ "window", 0, "TIME", "merge by TIME", SETS(window_ns, DURATION), .implied = "1m" },
	{ "colour", 0, "NAME", "red or blue", SETS(colour, CHOICE),
	  .choices = (const char *const[]){ "red", "blue", NULL } },
	{ "xray", 'x', NULL, "call a function", .take = note_flag },
	{ 0 },
};

static int parse(char **argv)
{
	int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO), argc = 0, status;
	FILE *capture = tmpfile();

	while (argv[argc])
		argc++;
	vec_free(&settings.tags);
	settings = (struct settings){ 0 };
	optind = 0;
	fflush(NULL);
	dup2(fileno(capture), STDOUT_FILENO);
	dup2(fileno(capture), STDERR_FILENO);
	status = options_parse(&usage, &settings, argc, argv);
	fflush(NULL);
	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	close_fd(&out);
	close_fd(&err);
	fseek(capture, 0, SEEK_SET);
	printed[fread(printed, 1, sizeof(printed) - 1, capture)] = '\0';
	fclose(capture);
	memcpy(operands, argv + optind, (argc + 1 - optind) * sizeof(*argv));
	return status;
}

static int set_up(void **state)
{
	(void)state;
	usage = (struct usage){ "pyroprof demo", "[OPTION]... FILE", "Shows a table.\n",
				.tables = { first_table, second_table } };
	return setenv("HOME", "/home/user", 1);
}

static void test_each_kind_of_option_sets_its_field(void **state)
{
	(void)state;
	assert_int_equal(PARSE("--quiet", "--output=~/x", "--count", "12", "--window=250ms",
			       "--colour", "blue"),
			 PROCEED);
	assert_true(settings.quiet);
	assert_string_equal(settings.output, "/home/user/x");
	assert_int_equal(settings.count, 12);
	assert_int_equal(settings.window_ns, 250000000);
	assert_int_equal(settings.colour, 1);
	assert_string_equal(printed, "");
}

static void test_letters_can_be_joined_to_each_other_and_to_a_value(void **state)
{
	(void)state;
	assert_int_equal(PARSE("-qn7", "-o", "-q"), PROCEED);
	assert_true(settings.quiet);
	assert_int_equal(settings.count, 7);
	assert_string_equal(settings.output, "-q");
}

static void test_repeat_adds_to_a_list_and_replaces_any_other_value(void **state)
{
	(void)state;
	assert_int_equal(PARSE("--tag", "a", "-n1", "--tag=b", "-n2"), PROCEED);
	assert_int_equal(settings.tags.len, 2);
	assert_string_equal(settings.tags.at[0], "a");
	assert_string_equal(settings.tags.at[1], "b");
	assert_int_equal(settings.count, 2);
}

static void test_optional_value_is_implied_and_never_the_next_word(void **state)
{
	(void)state;
	assert_int_equal(PARSE("--window", "5s"), PROCEED);
	assert_int_equal(settings.window_ns, 60 * NS_PER_SEC);
	assert_string_equal(operands[0], "5s");
}

static void test_callback_learns_which_form_was_typed(void **state)
{
	(void)state;
	PARSE("-x");
	assert_string_equal(settings.flag_typed, "-x");
	PARSE("--xray");
	assert_string_equal(settings.flag_typed, "--xray");
}

static void test_options_may_follow_operands_unless_those_are_a_command(void **state)
{
	(void)state;
	assert_int_equal(PARSE("ls", "-q"), PROCEED);
	assert_true(settings.quiet && !operands[1]);
	usage.operands_end_options = true;
	assert_int_equal(PARSE("ls", "-q"), PROCEED);
	assert_false(settings.quiet);
	assert_string_equal(operands[1], "-q");
}

static void test_bad_usage_exits_with_2_and_names_what_is_wrong(void **state)
{
	static char *const cases[][2] = {
		{ "--loud", "unknown option --loud" }, { "-qz", "unknown option -z" },
		{ "--tag", "--tag needs a value" },    { "-n0", "-n " },
		{ "--colour=green", "--colour " },     { "--quiet=no", "--quiet=no" },
		{ "stray", "it takes no files" },
	};

	(void)state;
	usage.no_operands = "it takes no files";
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(PARSE(cases[i][0]), 2);
		assert_printed(cases[i][1]);
		assert_printed("(see: pyroprof demo --help)");
	}
}

static void test_help_shows_the_rows_of_every_table_and_ends_the_parsing(void **state)
{
	(void)state;
	assert_int_equal(PARSE("-h", "--loud"), 0);
	assert_printed("Usage: pyroprof demo [OPTION]... FILE\n");
	assert_printed("\n  -o, --output FILE        write to FILE\n");
	assert_printed("\n      --window[=TIME]      merge by TIME\n");
	assert_printed("\n  -h, --help               print this help\n");
}

static void test_completion_offers_the_choices_or_else_the_options(void **state)
{
	(void)state;
	assert_int_equal(PARSE("--complete=--colour"), 0);
	assert_string_equal(printed, "red\nblue\n\n");
	assert_int_equal(PARSE("--complete=-q"), 0);
	assert_string_equal(
		printed, "--quiet\n--output\n--tag\n--count\n--window\n--colour\n--xray\n--help\n");
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_each_kind_of_option_sets_its_field),
		TEST(test_letters_can_be_joined_to_each_other_and_to_a_value),
		TEST(test_repeat_adds_to_a_list_and_replaces_any_other_value),
		TEST(test_optional_value_is_implied_and_never_the_next_word),
		TEST(test_callback_learns_which_form_was_typed),
		TEST(test_options_may_follow_operands_unless_those_are_a_command),
		TEST(test_bad_usage_exits_with_2_and_names_what_is_wrong),
		TEST(test_help_shows_the_rows_of_every_table_and_ends_the_parsing),
		TEST(test_completion_offers_the_choices_or_else_the_options),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
