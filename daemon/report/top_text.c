// SPDX-License-Identifier: Apache-2.0
/* Writes the tables for a terminal. Names come last, because they can be of any length. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <uniwidth.h>

#include "base/text.h"
#include "pprof/value.h"
#include "report/coverage.h"
#include "report/top.h"

#define LABEL_ROWS 10
#define CELL_SIZE 512
#define COLUMN_WIDTH_MAX 40 /* a longer cell is not cut, but pushes the rest of its row along */
#define ONE_CAUSE_FRACTION 0.9

/* The columns of text that follow a row's numbers. */
struct columns {
	VEC(const char *) cells; /* row by row, from the headings */
	size_t count;
	struct arena arena;
};

static double percent(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static const char *printable(struct arena *arena, const char *raw)
{
	char text[CELL_SIZE];

	text_printable(text, sizeof(text), raw);
	return arena_text(arena, text);
}

static void print_noise(FILE *out, const struct top *top)
{
	double noise = noise_of_total(&top->noise, &top->total);
	uint64_t runs = top->noise.runs[NEW] + top->noise.runs[BASE];

	fprintf(out, "Noise is %.1f%% of the base", 100 * noise / (double)top->total.value[BASE]);
	if (runs)
		fprintf(out, " over %" PRIu64 " runs", runs);
	fprintf(out, ", at %.0f%% confidence: the total changed by %s\n", 100 * NOISE_CONFIDENCE,
		(double)llabs(tally_change(&top->total)) > noise ? "more than the noise"
								 : "no more than the noise");
}

/* A heap that is all native needs no such line. */
static void print_shares(FILE *out, struct view *view, const char *key)
{
	bool is_first = true;
	struct top shares;

	top_of_labels(&shares, view, &key, 1, false);
	for (size_t i = 0; i < MIN(shares.rows.len, LABEL_ROWS); i++) {
		const struct top_row *row = &shares.rows.at[i];

		if (!row->labels[0] ||
		    (shares.rows.len == 1 && !strcmp(row->labels[0], PROFILE_NATIVE_HEAP)))
			continue;
		if (is_first)
			fprintf(out, "By %s:", key);
		fprintf(out, "%s %s %.1f%%", is_first ? "" : ",", row->labels[0],
			percent(row->self.value[NEW], shares.total.value[NEW]));
		is_first = false;
	}
	fputs(is_first ? "" : "\n", out);
	top_free(&shares);
}

/* Returns whether there are samples. */
static bool print_heading(FILE *out, struct view *view, const struct top *top)
{
	const struct coverage_notes notes = coverage_notes(view->message);
	int64_t total = top->total.value[NEW], base = top->total.value[BASE];
	enum profile_type type = profile_type_of(view->message);
	bool is_event = type >= TYPE_FIRST_EVENT;
	char title[CELL_SIZE], text[VALUE_TEXT_SIZE];

	if (view->options->title) {
		text_printable(title, sizeof(title), view->options->title);
		fprintf(out, "%s\n", title);
	}
	fprintf(out, "Total %s%s%s: %s", view->type_name, is_event ? " of " : "",
		is_event ? profile_types[type].name : "", value_format(total, view->unit, text));
	if (view->message->duration_nanos)
		fprintf(out, " in %s",
			value_format(view->message->duration_nanos, "nanoseconds", text));
	if (base)
		fprintf(out, ", against %s in the base (%+.1f%%)",
			value_format(base, view->unit, text), percent(total - base, base));
	fputc('\n', out);
	for (size_t i = 0; i < notes.count; i++)
		fprintf(out, "%c%s\n", toupper(notes.lines[i][0]), notes.lines[i] + 1);
	if (top->has_noise && base)
		print_noise(out, top);
	if (!view->differential && !top->key_count)
		print_shares(out, view,
			     type == TYPE_HEAP || type == TYPE_ALLOC ? PROFILE_LABEL_HEAP
								     : PROFILE_LABEL_CAUSE);
	if (!total && !base)
		fputs("The profile has no samples.\n", out);
	return total || base;
}

static void print_value(FILE *out, const struct view *view, int64_t value, int64_t total)
{
	char text[VALUE_TEXT_SIZE];

	fprintf(out, "%5.1f%% %11s  ", percent(value, total),
		value_format(value, view->unit, text));
}

static void print_change(FILE *out, const struct view *view, const struct tally *tally)
{
	int64_t change = tally_change(tally);
	char text[VALUE_TEXT_SIZE + 1] = { change < 0 ? '-' : '+' };

	value_format(llabs(change), view->unit, text + 1);
	fprintf(out, "%12s  ", text + !change);
}

static void print_number_headings(FILE *out, const struct view *view, const struct top *top)
{
	if (!view->differential) {
		if (!top->key_count)
			fprintf(out, "%6s %11s  ", "SELF%", "SELF");
		fprintf(out, "%6s %11s  ", "TOTAL%", "TOTAL");
		return;
	}
	fprintf(out, "%12s  ", top->key_count ? "CHANGE" : "SELF CHANGE");
	if (top->has_noise)
		fprintf(out, "  %10s ", "NOISE");
	fprintf(out, "%11s %11s  ", "BASE", top->key_count ? "TOTAL" : "SELF");
	if (!top->key_count)
		fprintf(out, "%12s  ", "TOTAL CHANGE");
}

static void print_numbers(FILE *out, const struct view *view, const struct top *top,
			  const struct top_row *row)
{
	char text[VALUE_TEXT_SIZE];

	if (!view->differential) {
		print_value(out, view, row->self.value[NEW], top->total.value[NEW]);
		if (!top->key_count)
			print_value(out, view, row->total.value[NEW], top->total.value[NEW]);
		return;
	}
	print_change(out, view, &row->self);
	if (top->has_noise)
		fprintf(out, "%c %10s ", top_exceeds_noise(row) ? '*' : ' ',
			value_format(llround(MIN(row->noise, 0x1p62)), view->unit, text));
	fprintf(out, "%11s ", value_format(row->self.value[BASE], view->unit, text));
	fprintf(out, "%11s  ", value_format(row->self.value[NEW], view->unit, text));
	if (!top->key_count)
		print_change(out, view, &row->total);
}

static const char *file_cell(struct arena *arena, const struct top_row *row)
{
	const char *source = basename(row->frame.source), *file = basename(top_file(row));

	if (*source && row->line)
		return arena_adopt(arena, xasprintf("%s:%" PRIu32, source, row->line));
	if (*source && role_is_language(row->frame.file))
		return source;
	return *file ? file : "-";
}

static const char *cause_cell(struct arena *arena, const struct top_row *row,
			      enum top_part_kind kind)
{
	const struct top_part *cause = &row->parts[kind];
	double share = percent(cause->value, tally_change(&row->self));

	if (!cause->name)
		return "-";
	if (share >= 100 * ONE_CAUSE_FRACTION)
		return cause->name;
	return arena_adopt(arena, xasprintf("%s %.0f%%", cause->name, share));
}

/* A callee is only a hint, so a long one loses its templates' arguments. */
static const char *callee_cell(struct arena *arena, const struct top_row *row)
{
	const char *name = top_main_part(row, PART_CALLEE) ?: "";
	size_t depth = 0, used = 0;
	char *text;

	if (strlen(name) <= COLUMN_WIDTH_MAX || !strstr(name, "::") || *name == '<')
		return name;
	text = arena_text(arena, name);
	for (const char *at = name; *at; at++) {
		if (*at == '>' && depth)
			depth--;
		if (!depth)
			text[used++] = *at;
		depth += *at == '<';
	}
	text[used] = '\0';
	return depth ? name : text; /* operator< opens nothing */
}

static void add_function_cells(struct columns *columns, const struct top *top, size_t count)
{
	bool has_causes = false, has_heaps = false, has_callees = false;

	for (size_t i = 0; i < count; i++) {
		has_causes |= top->rows.at[i].parts[PART_CAUSE].name != NULL;
		has_heaps |= strcmp(top->rows.at[i].parts[PART_HEAP].name ?: PROFILE_NATIVE_HEAP,
				    PROFILE_NATIVE_HEAP) != 0;
		has_callees |= top_main_part(&top->rows.at[i], PART_CALLEE) != NULL;
	}
	if (has_causes || has_heaps)
		vec_push(&columns->cells, has_causes ? "CAUSE" : "HEAP");
	vec_push(&columns->cells, "FILE");
	vec_push(&columns->cells, "FUNCTION");
	vec_push(&columns->cells, has_callees ? "MOSTLY IN" : "");
	columns->count = columns->cells.len;
	for (const struct top_row *row = top->rows.at; count--; row++) {
		if (has_causes || has_heaps)
			vec_push(&columns->cells, cause_cell(&columns->arena, row,
							     has_causes ? PART_CAUSE : PART_HEAP));
		vec_push(&columns->cells, file_cell(&columns->arena, row));
		vec_push(&columns->cells, row->frame.name);
		vec_push(&columns->cells, callee_cell(&columns->arena, row));
	}
}

static const char *hottest_cell(struct arena *arena, const struct view *view,
				const struct top_row *row)
{
	const struct top_part *part = &row->parts[PART_FUNCTION];

	if (!part->name || view->differential)
		return part->name ?: "";
	return arena_adopt(arena, xasprintf("%s (%.0f%%)", part->name,
					    percent(part->value, row->self.value[NEW])));
}

/* A heading is the label's name as it is, since the user may have to type it. */
static void add_label_cells(struct columns *columns, const struct view *view, const struct top *top,
			    size_t count)
{
	for (size_t i = 0; i < top->key_count; i++)
		vec_push(&columns->cells, printable(&columns->arena, top->keys[i]));
	vec_push(&columns->cells, view->options->labels ? "" : "TOP FUNCTION");
	columns->count = columns->cells.len;
	for (const struct top_row *row = top->rows.at; count--; row++) {
		for (size_t i = 0; i < top->key_count; i++)
			vec_push(&columns->cells, row->labels[i] ?: "-");
		vec_push(&columns->cells, hottest_cell(&columns->arena, view, row));
	}
}

static int width_of(const char *text)
{
	return u8_strwidth((const uint8_t *)text, "UTF-8");
}

static void print_cells(FILE *out, const char *const *cells, const int *widths, size_t count)
{
	while (count > 1 && !*cells[count - 1])
		count--;
	for (size_t i = 0; i + 1 < count; i++)
		fprintf(out, "%s%*s  ", cells[i], MAX(widths[i] - width_of(cells[i]), 0), "");
	fprintf(out, "%s\n", cells[count - 1]);
}

static void print_rows(FILE *out, const struct view *view, const struct top *top, size_t rows)
{
	size_t count = MIN(top->rows.len, view->options->top ?: rows);
	struct columns columns = { .count = 0 };
	int *widths;

	if (top->key_count)
		add_label_cells(&columns, view, top, count);
	else
		add_function_cells(&columns, top, count);
	widths = xzalloc(columns.count * sizeof(*widths));
	for (size_t i = 0; i < columns.cells.len; i++) {
		int *width = &widths[i % columns.count];

		*width = MAX(*width, MIN(width_of(columns.cells.at[i]), COLUMN_WIDTH_MAX));
	}
	fputc('\n', out);
	print_number_headings(out, view, top);
	for (size_t i = 0; i <= count; i++) {
		if (i)
			print_numbers(out, view, top, &top->rows.at[i - 1]);
		print_cells(out, columns.cells.at + i * columns.count, widths, columns.count);
	}
	if (count < top->rows.len)
		fprintf(out, "(%zu of %zu %s)\n", count, top->rows.len,
			top->key_count	       ? "values"
			: view->options->lines ? "lines"
					       : "functions");
	free(widths);
	vec_free(&columns.cells);
	arena_free(&columns.arena);
}

static void print_labels(FILE *out, struct view *view)
{
	text_list keys = { 0 };

	top_label_keys(view->message, &keys);
	if (!keys.len)
		fputs("The samples have no labels.\n", out);
	vec_for_each(key, &keys) {
		struct top top;

		top_of_labels(&top, view, key, 1, false);
		print_rows(out, view, &top, LABEL_ROWS);
		top_free(&top);
	}
	vec_free(&keys);
}

void top_write(FILE *out, struct view *view)
{
	struct top top;

	top_of_view(&top, view);
	if (print_heading(out, view, &top)) {
		if (view->options->labels)
			print_labels(out, view);
		else
			print_rows(out, view, &top, TOP_DEFAULT_ROWS);
		fflush(out);
		top_explain_lines(&top, view->options->top ?: TOP_DEFAULT_ROWS);
		if (top.is_reordered)
			fputs("(threads that may be idle come after those that are not)\n", out);
		if (top.has_noise)
			fputs("(* marks a change that sampling noise does not explain)\n", out);
	}
	top_free(&top);
}
