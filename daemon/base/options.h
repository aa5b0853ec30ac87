/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A command's options, as one table. The table drives parsing, the shells' completions and --help,
 * from which the man pages are made. Main thread.
 */
#pragma once

#include <getopt.h>

#include "base/parse.h"
#include "base/vec.h"

#define EXIT_USAGE 2
#define PROCEED (-1) /* returned in place of an exit status if the command is to go on */

/* The comments give the type of the field that each kind of option sets. */
enum option_kind {
	OPTION_CALL, /* none: @take does the work */
	OPTION_FLAG, /* bool */
	OPTION_TEXT, /* const char * */
	OPTION_PATH, /* the same, with a leading ~ expanded, which a shell leaves in --flag=~/x */
	OPTION_TEXTS, /* text_list */
	OPTION_PATHS,
	OPTION_COUNT, /* uint64_t, from 1 to INT_MAX */
	OPTION_DURATION, /* uint64_t */
	OPTION_MOMENT, /* uint64_t */
	OPTION_CHOICE, /* uint64_t, an index into @choices */
};

struct option_row;

/* One occurrence of an option on the command line. */
struct option_use {
	const struct option_row *row;
	const char *flag; /* as typed: "-F" or "--frequency"; valid until the process exits */
	const char *value;
	void *object, *field;
};

/* A table ends with a row that has no name. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): rows give four fields by position. */
struct option_row {
	const char *name;
	char letter; /* or 0 */
	const char *value_name; /* NULL if it takes no value */
	const char *help;
	enum option_kind kind;
	size_t offset;
	const char *implied; /* the default value; if set, giving a value is optional */
	const char *const *choices;
	const char *suggestions; /* for completion, with blanks between them */
	const char *(*suggest)(void); /* returns the same, where it is not a constant */
	int (*take)(const struct option_use *use, struct error *error);
	const char *key; /* for @take's own use */
};

/* Ends the row of an option that sets @field of the structure that the macro OWNER names. */
#define SETS(field, type) .offset = offsetof(OWNER, field), .kind = OPTION_##type

struct usage {
	const char *command; /* such as "pyroprof record" */
	const char *synopsis, *about, *epilogue; /* the last may be NULL */
	const struct option_row *tables[5];
	const char *no_operands; /* the error message for operands; NULL if they are allowed */
	bool operands_end_options; /* options stop at the first operand, such as a command to run */
};

/* Sets the fields of @object, and leaves optind at the operands. Returns PROCEED or a status. */
int options_parse(const struct usage *usage, void *object, int argc, char **argv);

/* Reports bad usage, with a pointer to the command's help, and returns EXIT_USAGE. */
int usage_error(const struct usage *usage, const char *format, ...) PRINTF_LIKE(2);

/* Returns the exit status for @result, and logs @error if @result is not 0. */
int exit_status(int result, const struct error *error);
