/* SPDX-License-Identifier: Apache-2.0 */
/* The last seconds that a feed gave, cut down to what the tables need. Main thread. */
#pragma once

#include "base/interner.h"
#include "report/filter.h"
#include "top/feed.h"

#define RECENT_SECONDS 60
#define KERNEL_FILE "[kernel]"

enum grouping {
	GROUP_SERVICE,
	GROUP_PROCESS,
	GROUP_THREAD,
	GROUP_CAUSE,
	GROUP_LABELS, /* those of --by */
	GROUPING_COUNT,
};

/* Groups and calls are indexes into the second's names. */
struct second_stack {
	uint32_t groups[GROUPING_COUNT];
	uint32_t first, depth; /* in the second's calls, the root first; never empty */
	uint32_t named; /* the call that attribute_stack() picked, counted from @first */
	bool is_idle;
	int64_t values[TYPE_COLUMNS_MAX];
};

/* It is usually one second long, and ends on a second of the wall clock. */
struct second {
	uint64_t start_ns, end_ns;
	uint64_t samples, lost;
	struct interner names; /* printable, with NULs; a function's is NAME, a tab and FILE */
	VEC(struct second_stack) stacks;
	VEC(uint32_t) calls;
	char *note; /* the profile's first caveat, or NULL */
	bool has_causes;
};

/* A zeroed one is empty. */
struct recent {
	VEC(struct second) seconds; /* the oldest first */
	size_t shown; /* the seconds from this one on came during a pause */
	bool has_checked_keys;
};

/*
 * Keeps the samples that pass @filter. @by has the keys for GROUP_LABELS. With @is_paused, the
 * seconds that are shown stay the same.
 */
void recent_take(struct recent *recent, const struct feed_second *given,
		 const struct filter *filter, const text_list *by, bool is_paused);

/* These show the next of the seconds that came during a pause, or all of them. */
void recent_show_next(struct recent *recent);
void recent_resume(struct recent *recent);
void recent_clear(struct recent *recent);

static inline const char *second_name(const struct second *second, uint32_t index)
{
	return interned(&second->names, index, &(size_t){ 0 });
}

/* The number of the wall clock's second that is nearest to @ns. */
static inline uint64_t nearest_second(uint64_t ns)
{
	return (ns + NS_PER_SEC / 2) / NS_PER_SEC;
}
