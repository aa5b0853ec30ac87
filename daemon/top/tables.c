// SPDX-License-Identifier: Apache-2.0
#include "top/tables.h"

#include <ctype.h>
#include <stdio.h>

#include "pprof/value.h"

#define ALL_GROUPS "(all)"
#define NAME_WIDTH_MAX 40
#define FILE_WIDTH_MAX 24
#define CHART_WIDTH_MIN 9
#define HOTTEST_WIDTH_MIN 28

/* The widths of the screen from which there is room for more columns. */
#define ROOM_FOR_SHARES 56
#define ROOM_FOR_VALUES 72

static const char *grouping_name(const struct query *query)
{
	static const char *const names[] = { "service", "process", "thread", "cause" };

	return query->grouping < ARRAY_SIZE(names) ? names[query->grouping] : query->labels;
}

static bool has_room(const struct table_view *view, int width)
{
	return !view->width || view->width >= width;
}

static const struct column *column_of(const struct table_view *view)
{
	return &profile_types[view->type].columns[view->query->column];
}

static void add_share(struct line *line, int64_t value, int64_t whole)
{
	line_addf(line, value ? STYLE_PLAIN : STYLE_DIM, "%5.1f%%  ",
		  100.0 * (double)value / (double)MAX(whole, 1));
}

static void add_value(struct line *line, const struct table_view *view, int64_t value)
{
	char text[VALUE_TEXT_SIZE];

	line_addf(line, value ? STYLE_PLAIN : STYLE_DIM, "%10s  ",
		  value_format(value, column_of(view)->unit, text));
}

static void add_function_name(struct line *line, const char *function, enum style style)
{
	bool is_kernel = ends_with(function, "\t" KERNEL_FILE);
	char *name = xasprintf("%.*s", function_name_length(function), function);

	line_add(line, is_kernel && style == STYLE_PLAIN ? STYLE_KERNEL : style, name);
	free(name);
}

static struct line *begin_row(line_list *lines, const struct table_view *view, size_t row)
{
	struct line *line = lines_add(lines);

	if (row == view->cursor && view->has_focus)
		line->band = BAND_CURSOR;
	if (view->width)
		line_add(line, STYLE_BOLD, row == view->cursor ? "> " : "  ");
	return line;
}

static struct line *begin_heading(line_list *lines, const struct table_view *view)
{
	struct line *line = lines_add(lines);

	line_pad(line, view->width ? 2 : 0);
	return line;
}

/* Tells of the rows that are out of sight. */
static void end_heading(struct line *line, const struct table_view *view, size_t rows)
{
	char text[64];
	int length = snprintf(text, sizeof(text), "  %zu-%zu of %zu", view->first + 1,
			      MIN(view->first + view->count, rows), rows);

	if (rows <= view->count || !view->count || !has_room(view, line->width + length))
		return;
	line_pad(line, view->width - length);
	line_add(line, STYLE_DIM, text);
}

struct group_columns {
	int name, chart; /* their widths */
	bool has_hottest;
	double peak; /* of the groups but the first, which all have one scale */
};

static bool is_cpu_time(const struct table_view *view)
{
	return view->type == TYPE_CPU && value_unit_ns(column_of(view)->unit);
}

static void add_rate(struct line *line, const struct table_view *view, int64_t value)
{
	double rate = (double)value * NS_PER_SEC / (double)view->tally->covered_ns;
	enum style style = value ? STYLE_BOLD : STYLE_DIM;
	char text[VALUE_TEXT_SIZE];

	if (is_cpu_time(view))
		line_addf(line, style, "%6.1f  ", rate * 100 / NS_PER_SEC);
	else if (!view->query->is_gauge && !strcmp(column_of(view)->unit, "count"))
		line_addf(line, style, "%10.1f  ", rate);
	else
		line_addf(line, style, "%10s  ",
			  value_format(view->query->is_gauge ? value : (int64_t)rate,
				       column_of(view)->unit, text));
}

/* The seconds of the window stand out. A window that is far back takes the chart with it. */
static void add_chart(struct line *line, const struct table_view *view, const double *levels,
		      double peak, size_t width)
{
	/* A full block would join the bar above it. */
	static const char *const bars[][2] = { { " ", " " }, { "▁", "." }, { "▂", ":" },
					       { "▃", "-" }, { "▄", "=" }, { "▅", "+" },
					       { "▆", "*" }, { "▇", "#" } };
	const struct tally *tally = view->tally;
	size_t newest = MIN(tally->oldest + 1 - MIN(tally->oldest + 1, width), tally->newest);

	for (size_t age = newest + width; age-- > newest;) {
		double level = age < RECENT_SECONDS ? levels[age] : 0;
		size_t bar = level > 0 ? (size_t)MAX(level / peak * 7 + 0.5, 1) : 0;
		bool in_window = age >= tally->newest && age <= tally->oldest;
		enum style style = in_window ? STYLE_BAR : STYLE_OLD_BAR;

		if (age >= tally->span)
			line_add(line, STYLE_PLAIN, " ");
		else if (!tally->is_known[age])
			line_add(line, STYLE_OLD_BAR, "?");
		else
			line_add(line, style, line_symbol(bars[bar][0], bars[bar][1]));
	}
	line_add(line, STYLE_PLAIN, "  ");
}

static void add_group(struct line *line, const struct table_view *view,
		      const struct group_columns *columns, const struct group_row *row)
{
	add_rate(line, view, row->value);
	if (has_room(view, ROOM_FOR_VALUES))
		add_share(line, row->value, view->tally->groups.at[0].value);
	line_add_cell(line, row->value ? STYLE_BOLD : STYLE_DIM, row->name ?: ALL_GROUPS,
		      columns->name);
	if (columns->chart)
		add_chart(line, view, row->levels, row->name ? columns->peak : row->peak,
			  columns->chart);
	if (row->hottest && columns->has_hottest) {
		line_addf(line, STYLE_DIM, "%3.0f%% ",
			  100.0 * (double)row->hottest_value / (double)row->value);
		add_function_name(line, row->hottest, STYLE_PLAIN);
	}
}

/* @room is what the figures have left. Rows out of sight count too, so columns stay put. */
static struct group_columns fit_groups(const struct table_view *view, int room)
{
	struct group_columns columns = { .name = line_measure(grouping_name(view->query)),
					 .has_hottest = true };

	vec_for_each(row, &view->tally->groups) {
		if (!row->name)
			continue;
		columns.name = MAX(columns.name, line_measure(row->name));
		columns.peak = MAX(columns.peak, row->peak);
	}
	if (!view->width) {
		columns.name = MIN(columns.name, 4 * NAME_WIDTH_MAX);
		return columns;
	}
	columns.has_hottest = room >= HOTTEST_WIDTH_MIN;
	columns.name = columns.has_hottest ? MIN(columns.name, MIN(NAME_WIDTH_MAX, room / 3))
					   : MAX(room, 1);
	room -= columns.name + 2 * 2;
	columns.chart = MIN(MIN(room - HOTTEST_WIDTH_MIN, room * 2 / 5), RECENT_SECONDS);
	if (columns.chart < CHART_WIDTH_MIN)
		columns.chart = 0;
	return columns;
}

void tables_add_groups(line_list *lines, const struct table_view *view)
{
	const struct tally *tally = view->tally;
	struct line *heading = begin_heading(lines, view);
	struct group_columns columns;
	char text[4 * NAME_WIDTH_MAX];

	if (is_cpu_time(view))
		line_add(heading, STYLE_BOLD, "  CPU%  ");
	else
		line_addf(heading, STYLE_BOLD, "%10s  ",
			  view->query->is_gauge ? "NOW" : "PER SECOND");
	if (has_room(view, ROOM_FOR_VALUES))
		line_add(heading, STYLE_BOLD, " SHARE  ");
	columns = fit_groups(view, view->width - heading->width);
	snprintf(text, sizeof(text), "%s", grouping_name(view->query));
	for (char *letter = text; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	line_add_cell(heading, STYLE_BOLD, text, columns.name);
	snprintf(text, sizeof(text), "LAST %d s", columns.chart);
	if (columns.chart)
		line_addf(heading, STYLE_BOLD, "%*s  ", columns.chart, text);
	if (columns.has_hottest)
		line_add(heading, STYLE_BOLD, "HOTTEST FUNCTION");
	end_heading(heading, view, tally->groups.len);
	for (size_t i = view->first; i < MIN(view->first + view->count, tally->groups.len); i++)
		add_group(begin_row(lines, view, i), view, &columns, &tally->groups.at[i]);
}

static const char *arrow_of(const struct query *query)
{
	return query->callees ? line_symbol(" → ", " > ") : line_symbol(" ← ", " < ");
}

/* Names the path from the step @first on. */
static void add_path(struct line *line, const struct query *query, size_t first)
{
	line_add(line, STYLE_PLAIN, query->callees ? "Callees of " : "Callers of ");
	if (first)
		line_add(line, STYLE_DIM, line_symbol("…", "..."));
	for (size_t i = first; i < query->path.len; i++) {
		line_add(line, STYLE_DIM, i ? arrow_of(query) : "");
		add_function_name(line, query->path.at[i], STYLE_BOLD);
	}
}

static void add_title(struct line *line, const struct table_view *view, size_t first)
{
	const struct query *query = view->query;
	char text[VALUE_TEXT_SIZE];

	if (query->path.len)
		add_path(line, query, first);
	else
		line_add(line, STYLE_PLAIN, query->leaf ? "Leaf functions" : "Functions");
	if (query->group) {
		line_add(line, STYLE_PLAIN, " in ");
		line_add(line, STYLE_BOLD, query->group);
	} else {
		line_addf(line, STYLE_PLAIN, " in every %s", grouping_name(query));
	}
	line_addf(line, STYLE_PLAIN, ": %s",
		  value_format(view->tally->whole, column_of(view)->unit, text));
	if (query->by_total && !query->path.len)
		line_add(line, STYLE_PLAIN, ", by total");
	if (*query->search)
		line_addf(line, STYLE_ACCENT, ", matching \"%s\"", query->search);
}

/* A long path loses its first steps, since the rows belong to its last. */
static void add_fitting_title(line_list *lines, const struct table_view *view)
{
	struct line *line = lines_add(lines);

	for (size_t first = 0;; first++) {
		line_pad(line, !!view->width);
		add_title(line, view, first);
		if (has_room(view, line->width) || first + 1 >= view->query->path.len)
			break;
		line->glyphs.len = line->width = 0;
	}
}

static const char *file_of(const struct function_row *row)
{
	const char *file = row->function + function_name_length(row->function) + 1;

	return *file ? file : "-";
}

void tables_add_functions(line_list *lines, const struct table_view *view)
{
	const struct tally *tally = view->tally;
	bool is_path = view->query->path.len;
	bool has_values = has_room(view, is_path ? ROOM_FOR_SHARES : ROOM_FOR_VALUES);
	bool has_totals = !is_path && has_room(view, ROOM_FOR_SHARES);
	size_t end = MIN(view->first + view->count, tally->functions.len);
	int file_width = line_measure("libc.so.6");
	struct line *line;

	for (size_t i = view->first; i < end; i++)
		file_width = MAX(file_width, line_measure(file_of(&tally->functions.at[i])));
	/* On a screen, a width that followed the rows would move the names each second. */
	file_width = view->width ? MIN(FILE_WIDTH_MAX, view->width / 6) : MIN(file_width, 80);
	add_fitting_title(lines, view);
	line = begin_heading(lines, view);
	line_add(line, STYLE_BOLD, is_path ? " SHARE  " : " SELF%  ");
	if (has_values)
		line_addf(line, STYLE_BOLD, "%10s  ", is_path ? "TOTAL" : "SELF");
	if (has_totals)
		line_add(line, STYLE_BOLD, "TOTAL%  ");
	if (has_values)
		line_add_cell(line, STYLE_BOLD, "FILE", file_width);
	line_add(line, STYLE_BOLD,
		 !is_path		? "FUNCTION"
		 : view->query->callees ? "CALLEE"
					: "CALLER");
	end_heading(line, view, tally->functions.len);
	for (size_t i = view->first; i < end; i++) {
		const struct function_row *row = &tally->functions.at[i];

		line = begin_row(lines, view, i);
		add_share(line, row->self, tally->whole);
		if (has_values)
			add_value(line, view, row->self);
		if (has_totals)
			add_share(line, row->total, tally->whole);
		if (has_values)
			line_add_cell(line, STYLE_DIM, file_of(row), file_width);
		add_function_name(line, row->function, STYLE_PLAIN);
		for (size_t step = 0; step < row->chain_length; step++) {
			line_add(line, STYLE_DIM, arrow_of(view->query));
			add_function_name(line, row->chain[step], STYLE_DIM);
		}
	}
	if (!tally->functions.len && view->count)
		line_add(begin_heading(lines, view), STYLE_DIM,
			 tally->whole ? "No function matches." : "No samples in this window.");
}
