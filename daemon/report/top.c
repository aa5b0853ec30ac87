// SPDX-License-Identifier: Apache-2.0
/* The table of the functions that cost the most, or whose cost changed the most. */
#include <ctype.h>

#include "base/text.h"
#include "pprof/value.h"
#include "report/coverage.h"
#include "report/view.h"

#define DEFAULT_ROWS 20
#define TITLE_MAX 512
#define FILE_COLUMN_MAX 40

struct top_row {
	struct view_frame frame;
	int64_t self, total; /* less those of the base, in a difference */
	int64_t base_self;
	const Pprof__Sample *counted; /* the last added to @total, so recursion counts once */
};

struct top {
	VEC(struct top_row) rows; /* by frame index, until they are ranked */
	int64_t total, base_total;
};

static void add_sample(struct top *top, struct view *view, const Pprof__Sample *sample)
{
	int64_t base = view_base_value(view, sample, view->type);
	int64_t value = view_value(sample, view->type) - base;

	view_load_stack(view, sample);
	vec_reserve(&top->rows, view->frames.len - top->rows.len);
	while (top->rows.len < view->frames.len)
		vec_push(&top->rows, (struct top_row){ .frame = view->frames.at[top->rows.len] });
	vec_for_each(call, &view->stack) {
		struct top_row *row = &top->rows.at[call->frame];

		if (row->counted != sample)
			row->total += value;
		row->counted = sample;
		if (call == &view->stack.at[view->stack.len - 1]) {
			row->self += value;
			row->base_self += base;
		}
	}
	top->total += value + base;
	top->base_total += base;
}

static int compare_rows(const void *first, const void *second)
{
	const struct top_row *a = first, *b = second;
	int order = compare_u64(llabs(b->self), llabs(a->self));

	if (!order)
		order = compare_u64(llabs(b->total), llabs(a->total));
	if (!order)
		order = strcmp(a->frame.name, b->frame.name);
	return order ? order : strcmp(a->frame.file, b->frame.file);
}

static void rank(struct top *top)
{
	size_t kept = 0;

	vec_for_each(row, &top->rows) {
		if ((row->total || row->self) && row->frame.kind != FRAME_PROCESS)
			top->rows.at[kept++] = *row;
	}
	top->rows.len = kept;
	vec_sort(&top->rows, compare_rows);
}

static void print_heading(FILE *out, const struct view *view, const struct top *top)
{
	const struct coverage_notes notes = coverage_notes(view->message);
	int64_t total = top->total, base = top->base_total;
	char title[TITLE_MAX], text[VALUE_TEXT_SIZE];

	if (view->options->title) {
		text_printable(title, sizeof(title), view->options->title);
		fprintf(out, "%s\n", title);
	}
	fprintf(out, "Total %s: %s", view->type_name, value_format(total, view->unit, text));
	if (view->message->duration_nanos)
		fprintf(out, " in %s",
			value_format(view->message->duration_nanos, "nanoseconds", text));
	if (base)
		fprintf(out, ", against %s in the base (%+.1f%%)",
			value_format(base, view->unit, text),
			100.0 * (double)(total - base) / (double)base);
	fputc('\n', out);
	for (size_t i = 0; i < notes.count; i++)
		fprintf(out, "%c%s\n", toupper(notes.lines[i][0]), notes.lines[i] + 1);
	fputs(total || base ? "\n" : "The profile has no samples.\n", out);
}

static const char *file_column(const struct top_row *row)
{
	return row->frame.kind == FRAME_KERNEL ? "[kernel]" : basename(row->frame.file);
}

static void print_value(FILE *out, const struct view *view, int64_t value, int64_t total)
{
	char text[VALUE_TEXT_SIZE];

	fprintf(out, "%5.1f%% %11s  ", 100.0 * (double)value / (double)total,
		value_format(value, view->unit, text));
}

static void print_change(FILE *out, const struct view *view, int64_t change)
{
	char text[VALUE_TEXT_SIZE + 1] = { change < 0 ? '-' : '+' };

	value_format(llabs(change), view->unit, text + 1);
	fprintf(out, "%12s  ", text + !change);
}

static void print_values(FILE *out, const struct view *view, const struct top *top,
			 const struct top_row *row)
{
	char before[VALUE_TEXT_SIZE], after[VALUE_TEXT_SIZE];

	if (!view->differential) {
		print_value(out, view, row->self, top->total);
		print_value(out, view, row->total, top->total);
		return;
	}
	print_change(out, view, row->self);
	fprintf(out, "%11s %11s  ", value_format(row->base_self, view->unit, before),
		value_format(row->base_self + row->self, view->unit, after));
	print_change(out, view, row->total);
}

/* Names come last, because they can be of any length. */
static void print_rows(FILE *out, const struct view *view, const struct top *top)
{
	size_t count = MIN(top->rows.len, view->options->top ? view->options->top : DEFAULT_ROWS);
	size_t width = strlen("FILE");

	for (size_t i = 0; i < count; i++)
		width = MAX(width, MIN(strlen(file_column(&top->rows.at[i])), FILE_COLUMN_MAX));
	if (view->differential)
		fprintf(out, "%12s  %11s %11s  %12s", "SELF CHANGE", "BASE", "SELF",
			"TOTAL CHANGE");
	else
		fprintf(out, "%6s %11s  %6s %11s", "SELF%", "SELF", "TOTAL%", "TOTAL");
	fprintf(out, "  %-*s  FUNCTION\n", (int)width, "FILE");
	for (size_t i = 0; i < count; i++) {
		const struct top_row *row = &top->rows.at[i];

		print_values(out, view, top, row);
		fprintf(out, "%-*s  %s\n", (int)width, *file_column(row) ? file_column(row) : "-",
			row->frame.name);
	}
	if (count < top->rows.len)
		fprintf(out, "(%zu of %zu functions)\n", count, top->rows.len);
}

void top_write(FILE *out, struct view *view)
{
	struct top top = { 0 };

	for (size_t i = 0; i < view->message->n_sample; i++)
		add_sample(&top, view, view->message->sample[i]);
	rank(&top);
	print_heading(out, view, &top);
	if (top.total || top.base_total)
		print_rows(out, view, &top);
	vec_free(&top.rows);
}
