// SPDX-License-Identifier: Apache-2.0
/* Arranges the headings, the tables and the help, and decides what a small terminal omits. */
#include <inttypes.h>

#include "pprof/value.h"
#include "top/tables.h"
#include "top/viewer.h"

/* The heights of the screen from which there is room for each part. */
#define ROOM_FOR_FIGURES 4
#define ROOM_FOR_TITLE 6
#define ROOM_FOR_KEYS 8
#define ROOM_FOR_TYPES 14
#define ROOM_FOR_GAPS 20
#define BOTH_TABLES_ROWS 8 /* with fewer, only the table that has the cursor is shown */

struct key_help {
	const char *keys, *effect;
};

static const struct key_help help[] = {
	{ "Up, Down, j, k", "Move the cursor; also PgUp, PgDn, Home and End" },
	{ "Enter, Right", "Go down: to a service's functions, then to callers" },
	{ "Esc, Left", "Go back" },
	{ "Tab", "Go to the other table" },
	{ "c, e", "Show the function's callers, or its callees" },
	{ "t, T, 1 to 9", "Change the profile type" },
	{ "v", "Change the type's value, as from bytes in use to allocated" },
	{ "g", "Group by service, process, thread, a wait's cause, or --by" },
	{ "+, -", "Lengthen or shorten the window, from 1 s to 60 s" },
	{ "Space, p", "Pause, or resume" },
	{ "[, ]", "Pause, and move the window a second back or forward" },
	{ "/", "List only the functions whose name or file has this text" },
	{ "s", "Sort functions by self or by total" },
	{ "l", "Name leaf functions, or the application's nearest" },
	{ "i", "Show or hide idle threads, for wall" },
	{ "Ctrl-L", "Redraw the screen" },
	{ "q, Ctrl-C", "Quit" },
};

static void add_feed(struct line *line, const struct feed *feed)
{
	line_add(line, STYLE_PLAIN, feed->title);
	if (*feed->source)
		line_addf(line, STYLE_PLAIN, "; %s, %" PRIu64 " Hz", feed->source, feed->frequency);
}

static void add_title(struct line *line, const struct viewer *viewer, int width)
{
	struct line feed = { 0 };

	add_feed(&feed, viewer->feed);
	line->band = BAND_TITLE;
	line_add(line, STYLE_PLAIN, feed.width + 16 > width ? " " : " pyroprof top: ");
	add_feed(line, viewer->feed);
	vec_free(&feed.glyphs);
}

static void add_types(struct line *line, const struct viewer *viewer, int width)
{
	const struct feed *feed = viewer->feed;
	int number = 0;

	for_each_type(type) {
		enum style style = feed->types & TYPE_BIT(type) ? STYLE_PLAIN : STYLE_DIM;

		if (!(feed_listed_types(feed) & TYPE_BIT(type)))
			continue;
		number++;
		if (type == feed->type)
			line_addf(line, STYLE_CHOSEN, "[%d %s]", number, profile_types[type].name);
		else if (width >= 66)
			line_addf(line, style, " %d %s ", number, profile_types[type].name);
	}
	if (line->width + 12 > width)
		return;
	line_pad(line, width - 12);
	line_addf(line, STYLE_DIM, "window %2" PRIu64 " s", viewer->query.window);
}

static void add_time(struct line *line, uint64_t ns, const char *format)
{
	time_t seconds = (time_t)nearest_second(ns);
	struct tm parts = { 0 };
	char text[64] = "";

	localtime_r(&seconds, &parts);
	strftime(text, sizeof(text), format, &parts);
	line_add(line, STYLE_BOLD, text);
}

/* Says what the tables cover. On a narrow screen, losses come before all that may be cut off. */
static void add_figures(struct line *line, const struct viewer *viewer, int width)
{
	const struct column *column =
		&profile_types[viewer->feed->type].columns[viewer->query.column];
	const struct tally *tally = &viewer->tally;
	bool is_wide = !width || width >= 76;
	char text[VALUE_TEXT_SIZE];

	if (!viewer->query.is_gauge && is_wide) {
		add_time(line, tally->start_ns, width ? "%T" : "%F %T");
		line_add(line, STYLE_PLAIN, " to ");
	}
	add_time(line, tally->end_ns, is_wide ? "%T %Z" : "%T");
	if (!viewer->query.is_gauge)
		line_addf(line, STYLE_PLAIN, " (%.1f s)", (double)tally->covered_ns / NS_PER_SEC);
	line_add(line, STYLE_PLAIN, ": ");
	if (is_wide)
		line_addf(line, STYLE_PLAIN, "%" PRIu64 " sample%s, ", tally->samples,
			  tally->samples == 1 ? "" : "s");
	line_addf(line, tally->lost ? STYLE_WARNING : STYLE_PLAIN, "%" PRIu64 " lost", tally->lost);
	line_addf(line, STYLE_PLAIN, "; %s %s", column->name,
		  value_format(tally->groups.at[0].value, column->unit, text));
}

/* Says what the tables leave out. */
static void add_caveats(struct line *line, const struct viewer *viewer)
{
	const char *caveats[] = {
		viewer->filter_text,
		viewer->tally.has_idle && !viewer->query.with_idle ? "without idle threads" : NULL,
		viewer->tally.note,
	};
	const char *gap = "";

	for (size_t i = 0; i < ARRAY_SIZE(caveats); i++) {
		if (!caveats[i])
			continue;
		line_addf(line, STYLE_ACCENT, "%s%s", gap, caveats[i]);
		gap = "; ";
	}
}

/* Breaks @text at blanks, into at most @most lines. */
static void add_wrapped(line_list *lines, const char *text, int width, int most)
{
	struct line *line = NULL;

	while (*text) {
		size_t length = strcspn(text, " ");
		char *word = xasprintf(" %.*s", (int)length, text);

		if (!line || (line->width + line_measure(word) > width && --most > 0))
			line = lines_add(lines);
		line_add(line, STYLE_WARNING, word);
		text += length + !!text[length];
		free(word);
	}
}

static void add_state(line_list *lines, const struct viewer *viewer, struct size size)
{
	const char *problem =
		*viewer->feed->problem.text ? viewer->feed->problem.text : viewer->warning;
	bool has_tables = viewer->tally.groups.len;
	struct line *line;

	if (has_tables && size.height >= ROOM_FOR_FIGURES) {
		line = lines_add(lines);
		line_add(line, STYLE_WARNING, viewer->is_paused ? " PAUSED " : " ");
		add_figures(line, viewer, size.width);
	} else if (!has_tables && !*viewer->feed->problem.text) {
		line_add(lines_add(lines), viewer->is_paused ? STYLE_WARNING : STYLE_DIM,
			 viewer->is_paused ? " PAUSED" : " Waiting for the first second.");
	}
	add_wrapped(lines, problem, size.width, has_tables ? 1 + size.height / 12 : size.height);
	if (size.height < ROOM_FOR_KEYS)
		return;
	line = lines_add(lines);
	line_pad(line, 1);
	add_caveats(line, viewer);
	if (line->width == 1 && (*problem || size.height < ROOM_FOR_GAPS))
		lines_keep(lines, lines->len - 1);
}

/* Returns the first of the view's rows to show, which is @first if that has the cursor in sight. */
static size_t scroll_to(size_t first, size_t cursor, size_t count, size_t rows)
{
	first = MIN(first, rows - MIN(rows, count));
	return MIN(MAX(first + count, cursor + 1) - count, cursor);
}

static void add_tables(line_list *lines, struct viewer *viewer, struct size size, int rows)
{
	const struct tally *tally = &viewer->tally;
	struct table_view view = { tally, &viewer->query, viewer->feed->type, .width = size.width };
	size_t end = lines->len + rows;
	bool has_both = rows >= BOTH_TABLES_ROWS;

	if (has_both || !viewer->in_functions) {
		view.count = has_both ? MIN(tally->groups.len, (size_t)(rows - 2) / 2)
				      : (size_t)MAX(rows - 1, 1);
		view.cursor = tally->chosen;
		view.has_focus = !viewer->in_functions;
		view.first = viewer->first_group =
			scroll_to(viewer->first_group, view.cursor, view.count, tally->groups.len);
		tables_add_groups(lines, &view);
		viewer->page_rows = (int)view.count;
	}
	if (has_both && size.height >= ROOM_FOR_TYPES)
		lines_add(lines);
	if (has_both || viewer->in_functions) {
		view.count = MAX(end, lines->len + 3) - lines->len - 2;
		view.has_focus = viewer->in_functions;
		view.cursor = view.has_focus ? viewer->cursor : SIZE_MAX;
		view.first = viewer->first_function = scroll_to(
			viewer->first_function, viewer->cursor, view.count, tally->functions.len);
		tables_add_functions(lines, &view);
		viewer->page_rows = view.has_focus ? (int)view.count : viewer->page_rows;
	}
}

static void add_help(line_list *lines, struct viewer *viewer, size_t rows)
{
	viewer->first_help =
		MIN(viewer->first_help, ARRAY_SIZE(help) - MIN(ARRAY_SIZE(help), rows));
	viewer->page_rows = (int)rows;
	for (size_t i = viewer->first_help; i < ARRAY_SIZE(help); i++) {
		struct line *line = lines_add(lines);

		line_addf(line, STYLE_BOLD, " %-16s", help[i].keys);
		line_add(line, STYLE_PLAIN, help[i].effect);
	}
}

/* Shows as many keys as fit, and always the last two. */
static void add_keys(struct line *line, const struct viewer *viewer, int width)
{
	const struct query *query = &viewer->query;
	const char *down = query->path.len && query->callees ? "callees" : "callers";
	const struct key_help keys[] = {
		{ "Enter", viewer->in_functions ? down : "functions" },
		{ "Esc", viewer->in_functions || query->group ? "back" : NULL },
		{ "t", "type" },
		{ "Space", viewer->is_paused ? "resume" : "pause" },
		{ "[ ]", viewer->is_paused ? "step" : NULL },
		{ "i", viewer->tally.has_idle ? "idle" : NULL },
		{ "e", viewer->in_functions && !query->path.len ? "callees" : NULL },
		{ "g", "group" },
		{ "+ -", "window" },
		{ "/", "search" },
		{ "v", "value" },
		{ "?", "help" },
		{ "q", "quit" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		size_t length = strlen(keys[i].keys) + strlen(keys[i].effect ?: "") + 3;

		if (!keys[i].effect ||
		    (i + 2 < ARRAY_SIZE(keys) && line->width + (int)length + 17 > width))
			continue;
		line_addf(line, STYLE_BOLD, " %s", keys[i].keys);
		line_addf(line, STYLE_DIM, " %s ", keys[i].effect);
	}
}

static void add_footer(struct line *line, const struct viewer *viewer, int width)
{
	if (viewer->in_help) {
		line_add(line, STYLE_DIM, " Up and Down scroll. Any other key goes back.");
	} else if (viewer->in_search) {
		line_addf(line, STYLE_BOLD, " /%s", viewer->query.search);
		line_add(line, STYLE_CHOSEN, "_");
		line_add(line, STYLE_DIM, "  Enter keeps it, and Esc clears it");
	} else {
		add_keys(line, viewer, width);
	}
}

void layout_screen(line_list *lines, struct viewer *viewer, struct size size)
{
	bool has_footer = size.height >= ROOM_FOR_KEYS;
	size_t end = size.height - has_footer;

	if (size.height >= ROOM_FOR_TITLE)
		add_title(lines_add(lines), viewer, size.width);
	if (viewer->in_help) {
		add_help(lines, viewer, end - lines->len);
	} else {
		if (size.height >= ROOM_FOR_TYPES)
			add_types(lines_add(lines), viewer, size.width);
		add_state(lines, viewer, size);
		if (viewer->tally.groups.len && lines->len < end)
			add_tables(lines, viewer, size, (int)(end - lines->len));
	}
	lines_keep(lines, end);
	while (lines->len < end)
		lines_add(lines);
	if (has_footer)
		add_footer(lines_add(lines), viewer, size.width);
	vec_for_each(line, lines) {
		line_trim(line);
		line_cut(line, size.width);
	}
}

void layout_batch(line_list *lines, const struct viewer *viewer)
{
	struct table_view view = { &viewer->tally, &viewer->query, viewer->feed->type,
				   .count = viewer->rows + 1, .cursor = SIZE_MAX };
	struct line *line;

	add_feed(lines_add(lines), viewer->feed);
	add_figures(lines_add(lines), viewer, 0);
	line = lines_add(lines);
	add_caveats(line, viewer);
	if (line->width)
		lines_add(lines);
	tables_add_groups(lines, &view);
	lines_add(lines);
	view.count = viewer->rows;
	tables_add_functions(lines, &view);
	lines_add(lines);
}
