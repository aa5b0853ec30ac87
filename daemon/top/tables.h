/* SPDX-License-Identifier: Apache-2.0 */
/* Lays out a tally's two tables as lines: a heading, and then some of the rows. Main thread. */
#pragma once

#include "top/line.h"
#include "top/tally.h"

struct table_view {
	const struct tally *tally;
	const struct query *query;
	enum profile_type type;
	int width; /* 0 for no limit, and then there is no chart */
	size_t first, count; /* the rows to show, as far as there are any */
	size_t cursor; /* a row, or SIZE_MAX */
	bool has_focus;
};

void tables_add_groups(line_list *lines, const struct table_view *view);

/* Adds a title before the heading. */
void tables_add_functions(line_list *lines, const struct table_view *view);
