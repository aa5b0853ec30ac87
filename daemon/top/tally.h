/* SPDX-License-Identifier: Apache-2.0 */
/* Sums a window of the recent seconds into two tables: of groups, and of functions. Main thread. */
#pragma once

#include "top/recent.h"

#define SEARCH_SIZE 64
#define CHAIN_MAX 12

/* The rows for the time in which a function has no further caller, or no further callee. */
#define FUNCTION_ROOT "(root)\t"
#define FUNCTION_SELF "(self)\t"

/* What the user has chosen to see. Functions are spelled as in a second's names. */
struct query {
	size_t column;
	bool is_gauge; /* the column is, so only the window's last second counts */
	uint64_t window; /* in seconds */
	size_t back; /* the window ends this many of the recent seconds before the last shown */
	enum grouping grouping;
	const char *labels; /* the name of GROUP_LABELS, or NULL if there are none */
	char *group; /* or NULL, for all */

	/* Unless this is empty, the functions are the callers of its last, or else the callees. */
	VEC(char *) path;
	bool callees;

	bool leaf; /* name each stack's last frame */
	bool by_total, with_idle;
	char search[SEARCH_SIZE]; /* a part of the names of the functions to list */
};

struct group_row {
	const char *name; /* NULL for all */
	int64_t value;
	const char *hottest; /* a function, or NULL */
	int64_t hottest_value;
	double levels[RECENT_SECONDS]; /* the rate or the gauge in each second, the newest first */
	double peak;
};

/* Of a caller or a callee, both values are the same. */
struct function_row {
	const char *function;
	int64_t self, total;
	const char *chain[CHAIN_MAX]; /* the further callers or callees that all its stacks share */
	size_t chain_length;
};

struct tally {
	uint64_t start_ns, end_ns;
	uint64_t covered_ns; /* less than their difference, if there is a gap */
	uint64_t samples, lost;
	size_t newest, oldest; /* the window's place among the levels */
	size_t span; /* the number of levels since the first second */
	bool is_known[RECENT_SECONDS]; /* by level: whether the feed gave that second */
	const char *note; /* or NULL */
	bool has_causes, has_idle;
	VEC(struct group_row) groups; /* all, and then the largest first; empty with no seconds */
	size_t chosen; /* the query's group */
	VEC(struct function_row) functions;
	int64_t whole; /* the functions are shares of this: the group's value, or the path's */
};

/* The tally borrows from @recent and @query, until either changes. */
void tally_make(struct tally *tally, const struct recent *recent, const struct query *query);
void tally_free(struct tally *tally);

/* The length of the name with which @function begins. */
static inline int function_name_length(const char *function)
{
	return (int)strcspn(function, "\t");
}
