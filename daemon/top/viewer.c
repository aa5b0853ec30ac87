// SPDX-License-Identifier: Apache-2.0
/* What each key does. */
#include "top/viewer.h"

#define CONTROL_L '\f'

static void set_text(char **text, const char *value)
{
	char *copy = value ? xasprintf("%s", value) : NULL;

	free(*text);
	*text = copy;
}

void viewer_refresh(struct viewer *viewer)
{
	struct tally *tally = &viewer->tally;

	tally_free(tally);
	tally_make(tally, &viewer->recent, &viewer->query);
	for (size_t i = 0; viewer->function && i < tally->functions.len; i++) {
		if (!strcmp(tally->functions.at[i].function, viewer->function))
			viewer->cursor = i;
	}
	viewer->cursor = MIN(viewer->cursor, MAX(tally->functions.len, 1) - 1);
}

void viewer_choose_column(struct viewer *viewer, size_t column)
{
	viewer->query.column = column;
	viewer->query.is_gauge = profile_types[viewer->feed->type].columns[column].is_gauge;
}

static void reset_cursor(struct viewer *viewer)
{
	set_text(&viewer->function, NULL);
	viewer->cursor = 0;
}

static void clear_path(struct viewer *viewer)
{
	vec_for_each(function, &viewer->query.path)
		free(*function);
	vec_free(&viewer->query.path);
	reset_cursor(viewer);
}

static void leave_group(struct viewer *viewer, enum grouping grouping)
{
	clear_path(viewer);
	set_text(&viewer->query.group, NULL);
	viewer->query.grouping = grouping;
	viewer->in_functions = false;
}

static size_t moved(size_t row, size_t count, ptrdiff_t by)
{
	return MAX(MIN((ptrdiff_t)row + by, (ptrdiff_t)count - 1), 0);
}

static void move_cursor(struct viewer *viewer, ptrdiff_t by)
{
	const struct tally *tally = &viewer->tally;

	if (viewer->in_help) {
		viewer->first_help = moved(viewer->first_help, INT_MAX, by);
	} else if (viewer->in_functions && tally->functions.len) {
		viewer->cursor = moved(viewer->cursor, tally->functions.len, by);
		set_text(&viewer->function, tally->functions.at[viewer->cursor].function);
	} else if (!viewer->in_functions && tally->groups.len) {
		set_text(&viewer->query.group,
			 tally->groups.at[moved(tally->chosen, tally->groups.len, by)].name);
		clear_path(viewer);
	}
}

/* Goes to the callers or callees of the function under the cursor. */
static void go_down(struct viewer *viewer, bool callees)
{
	struct query *query = &viewer->query;
	const char *function;
	char *copy;

	if (!viewer->tally.functions.len)
		return;
	function = viewer->tally.functions.at[viewer->cursor].function;
	if (!strcmp(function, FUNCTION_ROOT) || !strcmp(function, FUNCTION_SELF))
		return;
	copy = xasprintf("%s", function);
	if (callees != query->callees)
		clear_path(viewer);
	vec_push(&query->path, copy);
	query->callees = callees;
	*query->search = '\0';
	viewer->in_functions = true;
	reset_cursor(viewer);
}

static void go_back(struct viewer *viewer)
{
	struct query *query = &viewer->query;

	if (*query->search) {
		*query->search = '\0';
	} else if (query->path.len) {
		reset_cursor(viewer);
		viewer->function = query->path.at[--query->path.len];
		viewer->in_functions = true;
	} else if (viewer->in_functions) {
		reset_cursor(viewer);
		viewer->in_functions = false;
	} else {
		leave_group(viewer, query->grouping);
	}
}

static void set_paused(struct viewer *viewer, bool is_paused)
{
	viewer->is_paused = is_paused;
	if (is_paused)
		return;
	viewer->query.back = 0;
	recent_resume(&viewer->recent);
}

/* A step past the last second of a pause reaches those that have come since. */
static void step_in_time(struct viewer *viewer, ptrdiff_t by)
{
	struct recent *recent = &viewer->recent;

	viewer->is_paused = true;
	if (by > 0 && !viewer->query.back)
		recent_show_next(recent);
	else
		viewer->query.back = moved(viewer->query.back, recent->shown, -by);
}

/* The chosen service stays, so that its waits are one key away from its CPU time. */
static void choose_type(struct viewer *viewer, enum profile_type type)
{
	if (type == viewer->feed->type || viewer->feed->ended)
		return;
	viewer->feed->choose(viewer->feed, type);
	viewer_choose_column(viewer, profile_types[type].column_count - 1);
	recent_clear(&viewer->recent);
	set_paused(viewer, false);
	clear_path(viewer);
	if (viewer->query.grouping == GROUP_CAUSE)
		leave_group(viewer, GROUP_SERVICE);
}

/* Passes over the types that the feed lacks, unless it has only one, so that it says why. */
static void step_type(struct viewer *viewer, int by)
{
	type_set types = viewer->feed->types;
	enum profile_type type = viewer->feed->type;

	if (!(types & feed_listed_types(viewer->feed) & ~TYPE_BIT(type)))
		types = feed_listed_types(viewer->feed);
	do
		type = (type + TYPE_COUNT + by) % TYPE_COUNT;
	while (!(types & feed_listed_types(viewer->feed) & TYPE_BIT(type)));
	choose_type(viewer, type);
}

static void choose_numbered_type(struct viewer *viewer, int number)
{
	for_each_type(type) {
		if (feed_listed_types(viewer->feed) & TYPE_BIT(type) && !--number)
			choose_type(viewer, type);
	}
}

static void step_window(struct query *query, bool longer)
{
	static const uint64_t windows[] = { 1, 2, 5, 15, 30, RECENT_SECONDS };
	size_t count = ARRAY_SIZE(windows);
	size_t shorter = bisect(i, count, windows[i] < query->window);
	size_t not_longer = bisect(i, count, windows[i] <= query->window);

	query->window = windows[longer ? MIN(not_longer, count - 1) : MAX(shorter, 1) - 1];
}

static void step_grouping(struct viewer *viewer)
{
	enum grouping next = viewer->query.grouping;

	do
		next = (next + 1) % GROUPING_COUNT;
	while ((next == GROUP_CAUSE && !viewer->tally.has_causes) ||
	       (next == GROUP_LABELS && !viewer->query.labels));
	leave_group(viewer, next);
}

/* Returns false if the key is none of those that edit the search. */
static bool edit_search(struct viewer *viewer, int key)
{
	char *search = viewer->query.search;
	size_t length = strlen(search);

	if (key == PRESS_ESCAPE || key == PRESS_ENTER) {
		viewer->in_search = false;
		length = key == PRESS_ENTER ? length : 0;
	} else if (key == PRESS_BACKSPACE) {
		while (length && ((uint8_t)search[--length] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && key < PRESS_NONE) {
		if (length + 1 < SEARCH_SIZE)
			search[length++] = (char)key;
		reset_cursor(viewer);
	} else {
		return false;
	}
	search[length] = '\0';
	return true;
}

/* Returns false if the key moves no cursor. */
static bool press_to_move(struct viewer *viewer, int key)
{
	if (key == PRESS_UP || key == 'k')
		move_cursor(viewer, -1);
	else if (key == PRESS_DOWN || key == 'j')
		move_cursor(viewer, 1);
	else if (key == PRESS_PAGE_UP || key == PRESS_PAGE_DOWN)
		move_cursor(viewer, key == PRESS_PAGE_UP ? -viewer->page_rows : viewer->page_rows);
	else if (key == PRESS_HOME || key == PRESS_END)
		move_cursor(viewer, key == PRESS_HOME ? -INT_MAX : INT_MAX);
	else
		return false;
	return true;
}

static void press_command(struct viewer *viewer, int key)
{
	struct query *query = &viewer->query;

	switch (key) {
	case PRESS_ENTER:
	case PRESS_RIGHT:
		if (viewer->in_functions)
			go_down(viewer, query->path.len && query->callees);
		viewer->in_functions = true;
		break;
	case 'c':
	case 'e':
		go_down(viewer, key == 'e');
		break;
	case PRESS_LEFT:
	case PRESS_ESCAPE:
	case PRESS_BACKSPACE:
		go_back(viewer);
		break;
	case '\t':
		viewer->in_functions = !viewer->in_functions;
		break;
	case 't':
	case 'T':
		step_type(viewer, key == 't' ? 1 : -1);
		break;
	case 'v':
		viewer_choose_column(viewer, (query->column +
					      1) % profile_types[viewer->feed->type].column_count);
		break;
	case 'g':
		step_grouping(viewer);
		break;
	case '+':
	case '=':
	case '-':
		step_window(query, key != '-');
		break;
	case ' ':
	case 'p':
		set_paused(viewer, !viewer->is_paused);
		break;
	case '[':
	case ']':
		step_in_time(viewer, key == '[' ? -1 : 1);
		break;
	case 's':
		query->by_total = !query->by_total;
		reset_cursor(viewer);
		break;
	case 'l':
		query->leaf = !query->leaf;
		reset_cursor(viewer);
		break;
	case 'i':
		query->with_idle = !query->with_idle;
		break;
	case '/':
		viewer->in_search = viewer->in_functions = true;
		*query->search = '\0';
		break;
	case '?':
	case 'h':
		viewer->in_help = true;
		viewer->first_help = 0;
		break;
	case CONTROL_L:
		terminal_release();
		break;
	default:
		if (key >= '1' && key <= '9')
			choose_numbered_type(viewer, key - '0');
	}
}

bool viewer_press(struct viewer *viewer, int key)
{
	bool is_used =
		(viewer->in_search && edit_search(viewer, key)) || press_to_move(viewer, key);

	*viewer->warning = '\0';
	if (!is_used && viewer->in_help)
		viewer->in_help = false;
	else if (!is_used && (key == 'q' || key == 'Q'))
		return false;
	else if (!is_used)
		press_command(viewer, key);
	viewer->in_search &= viewer->in_functions;
	viewer_refresh(viewer);
	return true;
}

void viewer_free(struct viewer *viewer)
{
	leave_group(viewer, GROUP_SERVICE);
	tally_free(&viewer->tally);
	recent_clear(&viewer->recent);
}
