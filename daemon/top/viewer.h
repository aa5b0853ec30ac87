/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The state of a running `pyroprof top`. A feed's seconds join the recent ones, the keys change the
 * query, and the tally of the two is laid out as lines. Main thread.
 */
#pragma once

#include "top/tally.h"
#include "top/terminal.h"

#define WINDOW_DEFAULT 2 /* seconds; short, so that a burst leads the tables while it lasts */

struct viewer {
	/* The caller sets these, chooses a column, and zeroes the rest. */
	struct feed *feed;
	const struct filter *filter;
	const char *filter_text; /* says what @filter keeps, or is NULL */
	text_list by; /* the keys for GROUP_LABELS */
	uint64_t rows; /* of each table, in batch mode */
	uint64_t count, duration_ns; /* end after this many tables, or this long; 0 for no limit */
	struct query query;

	struct recent recent;
	struct tally tally;
	bool is_paused, in_functions, in_search, in_help;
	char *function; /* under the cursor, which follows it as the rows move; or NULL */
	size_t cursor; /* its row */
	size_t first_group, first_function, first_help; /* the top rows, once scrolled */
	int page_rows; /* of the table that has the cursor */
	char warning[512]; /* the last line of the log, until a key is pressed */
};

/* These run until the user or a limit ends them, and return the exit status. */
int viewer_run_screen(struct viewer *viewer);
int viewer_run_batch(struct viewer *viewer);

/* Call it before any thread starts, so that only the two above get the signals. */
void viewer_block_signals(void);

/* Chooses a column of the feed's type. */
void viewer_choose_column(struct viewer *viewer, size_t column);

/* Recomputes the tally. It must follow any change to the recent seconds or the query. */
void viewer_refresh(struct viewer *viewer);

/* Acts on a key, and refreshes. Returns false to quit. */
bool viewer_press(struct viewer *viewer, int key);
void viewer_free(struct viewer *viewer);

/* Appends the lines of the whole screen, or of one window's tables with no limit on their width. */
void layout_screen(line_list *lines, struct viewer *viewer, struct size size);
void layout_batch(line_list *lines, const struct viewer *viewer);
