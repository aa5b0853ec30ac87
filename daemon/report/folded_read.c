// SPDX-License-Identifier: Apache-2.0
#include "report/folded_read.h"

#include <ctype.h>
#include <errno.h>

#include "report/coverage.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"
#define FRAMES_MAX 2000000 /* distinct ones; each takes a few hundred bytes */

struct input_line {
	char *text; /* with no blanks around it */
	size_t number;
};

struct folded_reader {
	struct profile *profile;
	VEC(struct input_line) lines; /* those that hold stacks */
	VEC(uint64_t) stack;
	uint64_t total;
};

bool folded_is_text(const byte_vec *bytes)
{
	vec_for_each(byte, bytes) {
		if (iscntrl(*byte) && !isspace(*byte))
			return false;
	}
	return bytes->len;
}

static char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((uint8_t)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

/* Returns the start of the count that ends at @end, or NULL if no stack and blank precede it. */
static char *find_count(const char *text, char *end)
{
	char *count;

	while (end > text && isblank((uint8_t)end[-1]))
		end--;
	for (count = end; count > text && isdigit((uint8_t)count[-1]);)
		count--;
	return count < end && count > text && isblank((uint8_t)count[-1]) ? count : NULL;
}

static bool has_two_counts(char *text)
{
	char *last = find_count(text, strchr(text, '\0'));

	return last && find_count(text, last);
}

/* Keeps the notes that folded_write() adds to a difference. */
static void take_comment(struct folded_reader *reader, const char *text)
{
	if (starts_with(text, COVERAGE_BASE) || starts_with(text, COVERAGE_COMPARED))
		profile_add_commentf(reader->profile, "%.*s",
				     (int)strlen(text) - ends_with(text, "."), text);
}

static void split_lines(struct folded_reader *reader, char *rest)
{
	const char *line_end = strchr(rest, '\n') ? "\n" : "\r";

	for (size_t number = 1; rest; number++) {
		char *text = trim(strsep(&rest, line_end));

		/* A frame's name may start with '#' too, as Ruby's do. */
		if (*text == '#' && (text[1] == ' ' || !find_count(text, strchr(text, '\0'))))
			take_comment(reader, trim(text + 1));
		else if (*text)
			vec_push(&reader->lines, { text, number });
	}
}

/* Cuts the last count off @line. */
static int take_count(struct folded_reader *reader, const struct input_line *line, int64_t *value,
		      struct error *error)
{
	char *count = find_count(line->text, strchr(line->text, '\0'));

	if (!count)
		return fail(
			error,
			"it is not a pprof profile, and line %zu is not a folded stack (end it in a blank and a whole number, as in: main;work 12)",
			line->number);
	errno = 0;
	*value = strtoll(count, NULL, 10);
	reader->total += *value;
	if (errno || reader->total > INT64_MAX)
		return fail(error, "its counts overflow 64 bits at line %zu (scale them down)",
			    line->number);
	*count = '\0';
	return 0;
}

static int take_stack(struct folded_reader *reader, char *text, struct error *error)
{
	reader->stack.len = 0;
	for (char *separator = strchr(text, '\0'); separator;) {
		struct profile_line frame = { 0 };
		uint64_t id;

		*separator = '\0';
		separator = memrchr(text, ';', separator - text);
		frame.name = separator ? separator + 1 : text;
		if (!*frame.name)
			continue;
		id = profile_add_location(reader->profile, 0, 0, &frame, 1);
		if (id > FRAMES_MAX)
			return fail(error,
				    "it is over the limit of %d different frames (filter it first)",
				    FRAMES_MAX);
		vec_push(&reader->stack, id);
	}
	return 0;
}

static void add_sample(struct folded_reader *reader, int64_t value, bool is_base)
{
	const struct profile_label label = { .key = PROFILE_LABEL_BASE, .text = "true" };

	if (value)
		profile_add_sample(reader->profile, reader->stack.at, reader->stack.len, &value,
				   profile_add_labels(reader->profile, &label, is_base));
}

static int add_lines(struct folded_reader *reader, struct error *error)
{
	bool differential = true;

	if (!reader->lines.len)
		return fail(
			error,
			"it is not a pprof profile, and has no folded stacks (record it again)");
	vec_for_each(line, &reader->lines)
		differential &= has_two_counts(line->text);
	vec_for_each(line, &reader->lines) {
		int64_t value = 0, base = 0;

		if (take_count(reader, line, &value, error) ||
		    (differential && take_count(reader, line, &base, error)) ||
		    take_stack(reader, trim(line->text), error))
			return -1;
		add_sample(reader, value, false);
		add_sample(reader, -base, true);
	}
	return 0;
}

struct profile *folded_read(byte_vec *bytes, struct error *error)
{
	struct folded_reader reader = { .profile = profile_new() };
	char *text;

	vec_push(bytes, '\0');
	text = (char *)bytes->at;
	profile_add_type(reader.profile, "samples", "count");
	split_lines(&reader, text + starts_with(text, BYTE_ORDER_MARK) * strlen(BYTE_ORDER_MARK));
	if (add_lines(&reader, error)) {
		profile_free(reader.profile);
		reader.profile = NULL;
	}
	vec_free(&reader.lines);
	vec_free(&reader.stack);
	return reader.profile;
}
