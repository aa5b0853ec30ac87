// SPDX-License-Identifier: Apache-2.0
#include "base/options.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#define HELP_COLUMN 27
#define HELP_WIDTH 90
#define FIRST_LONG (UCHAR_MAX + 1) /* getopt_long() returns this plus a row's index */

/* The completion scripts pass the word before the cursor with this, as the only argument. */
#define COMPLETE "--complete="

typedef VEC(const struct option_row *) row_list;

static const struct option_row help_row = { "help", 'h', NULL, .help = "print this help" };
static struct arena permanent;

int usage_error(const struct usage *usage, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_error("%s (see: %s --help)", text, usage->command);
	return EXIT_USAGE;
}

int exit_status(int result, const struct error *error)
{
	if (result)
		log_error("%s", error->text);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void print_row(const struct option_row *row)
{
	int column = row->letter ? printf("  -%c, --%s", row->letter, row->name)
				 : printf("      --%s", row->name);

	if (row->value_name)
		column += printf(row->implied ? "[=%s]" : " %s", row->value_name);
	for (const char *word = row->help; *word; word += strspn(word, " ")) {
		int length = (int)strcspn(word, " ");

		if (column + 1 + length > HELP_WIDTH ||
		    (word == row->help && column + 2 > HELP_COLUMN))
			column = printf("\n") - 1;
		column += printf("%*s%.*s", MAX(HELP_COLUMN - column, 1), "", length, word);
		word += length;
	}
	putchar('\n');
}

static int print_help(const struct usage *usage, const row_list *rows)
{
	printf("Usage: %s %s\n\n%s\n", usage->command, usage->synopsis, usage->about);
	vec_for_each(row, rows)
		print_row(*row);
	if (usage->epilogue)
		printf("\n%s", usage->epilogue);
	return EXIT_SUCCESS;
}

/* Prints the values that the option @previous takes or, if it takes none, every option's name. */
static int print_completions(const row_list *rows, const char *previous)
{
	vec_for_each(at, rows) {
		const struct option_row *row = *at;
		const char short_form[] = { '-', row->letter, '\0' };
		bool is_named = (starts_with(previous, "--") && !strcmp(previous + 2, row->name)) ||
				(row->letter && !strcmp(previous, short_form));

		if (!is_named || !row->value_name || row->implied)
			continue;
		for (const char *const *choice = row->choices; choice && *choice; choice++)
			puts(*choice);
		puts(row->suggest ? row->suggest() : row->suggestions ?: "");
		return EXIT_SUCCESS;
	}
	vec_for_each(row, rows)
		printf("--%s\n", (*row)->name);
	return EXIT_SUCCESS;
}

static int take(const struct option_use *use, struct error *error)
{
	enum option_kind kind = use->row->kind;
	const char *flag = use->flag, *value = use->value;

	if (kind == OPTION_PATH || kind == OPTION_PATHS)
		value = parse_path(value, &permanent);
	switch (kind) {
	case OPTION_CALL:
		return use->row->take(use, error);
	case OPTION_FLAG:
		*(bool *)use->field = true;
		return 0;
	case OPTION_TEXT:
	case OPTION_PATH:
		*(const char **)use->field = value;
		return 0;
	case OPTION_TEXTS:
	case OPTION_PATHS:
		vec_push((text_list *)use->field, value);
		return 0;
	case OPTION_COUNT:
		return parse_number(flag, value, (struct range){ 1, INT_MAX }, use->field, error);
	case OPTION_DURATION:
		return parse_duration(flag, value, (struct range){ 1, DURATION_MAX_NS }, use->field,
				      error);
	case OPTION_MOMENT:
		return parse_moment(flag, value, use->field, error);
	default:
		return parse_choice(flag, value, use->row->choices, use->field, error);
	}
}

/* @found is what getopt_long() returned. */
static int take_option(const struct usage *usage, const row_list *rows, void *object, int found,
		       char **argv)
{
	struct option_use use = { .object = object };
	struct error error;

	vec_for_each(row, rows) {
		if (found == (*row)->letter || found == FIRST_LONG + (row - rows->at))
			use.row = *row;
	}
	if (found == ':')
		return usage_error(usage, "%s needs a value", argv[optind - 1]);
	if (!use.row && optopt < 0x80 && isgraph(optopt & 0xff))
		return usage_error(usage, "unknown option -%c", optopt);
	if (!use.row)
		return usage_error(usage, "unknown option %s", argv[optind - 1]);
	if (use.row == &help_row)
		return print_help(usage, rows);
	use.flag = arena_adopt(&permanent, found < FIRST_LONG ? xasprintf("-%c", found)
							      : xasprintf("--%s", use.row->name));
	use.value = optarg ?: use.row->implied;
	use.field = (char *)object + use.row->offset;
	return take(&use, &error) ? usage_error(usage, "%s", error.text) : PROCEED;
}

static int parse(const struct usage *usage, const row_list *rows, void *object, int argc,
		 char **argv)
{
	struct option *options = arena_alloc(&permanent, (rows->len + 1) * sizeof(*options));
	char *letters = arena_alloc(&permanent, 2 * rows->len + sizeof("+:"));
	char *end = stpcpy(letters, usage->operands_end_options ? "+:" : ":");
	int status = PROCEED, found;

	for (size_t i = 0; i < rows->len; i++) {
		const struct option_row *row = rows->at[i];
		int value = row->implied ? optional_argument : required_argument;

		options[i] = (struct option){ row->name, row->value_name ? value : no_argument,
					      NULL, FIRST_LONG + (int)i };
		if (row->letter)
			end += sprintf(end, row->value_name ? "%c:" : "%c", row->letter);
	}
	while (status == PROCEED && (found = getopt_long(argc, argv, letters, options, NULL)) != -1)
		status = take_option(usage, rows, object, found, argv);
	if (status == PROCEED && usage->no_operands && optind < argc)
		return usage_error(usage, "%s", usage->no_operands);
	return status;
}

int options_parse(const struct usage *usage, void *object, int argc, char **argv)
{
	row_list rows = { 0 };
	int status;

	for (size_t i = 0; i < ARRAY_SIZE(usage->tables); i++) {
		for (const struct option_row *row = usage->tables[i]; row && row->name; row++)
			vec_push(&rows, row);
	}
	vec_push(&rows, &help_row);
	if (argc == 2 && starts_with(argv[1], COMPLETE))
		status = print_completions(&rows, argv[1] + strlen(COMPLETE));
	else
		status = parse(usage, &rows, object, argc, argv);
	vec_free(&rows);
	return status;
}
