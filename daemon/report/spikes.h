/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds spikes: runs of seconds in which a group was well above its usual level, which is its
 * median over about an hour. It belongs to the summary's thread.
 */
#pragma once

#include "report/summary.h"

#define SPIKE_ALL UINT32_MAX /* in place of a group: many rose together, and none stands out */
#define SPIKE_SECONDS_MIN 5 /* fewer give no usual level */

struct spike_function {
	const char *name; /* NULL if there is none. The texts are printable */
	const char *file, *source; /* "" if unknown */
	uint32_t line; /* 0 unless lines were asked for */
	double value; /* during the spike */
	double share; /* of the spike's extra */
};

/* For a gauge, each number is a level, and @total and @extra are means over the spike. */
struct spike {
	uint32_t group;
	uint64_t start, end; /* in seconds since the epoch */
	double total, extra; /* during the spike: in all, and above the usual level */
	double peak, usual; /* in one second */

	/* These are set by spikes_name(). */
	struct spike_function function; /* whose own value grew most */
	struct spike_function under; /* the deepest caller under which most of the extra lies */
	bool is_coarse; /* it is placed only to its files' times */
};

typedef VEC(struct spike) spike_list;

/*
 * Sets @spikes to at most @limit, by their extra, the largest first. A group with many does not
 * crowd out the others.
 */
void spikes_find(struct summary *summary, struct time_range range, size_t limit,
		 spike_list *spikes);

struct spike_naming {
	struct summary *summary;
	const struct summary_options *options; /* and @inputs, as that summary was given them */
	const struct inputs *inputs;
	bool leaf, lines; /* as for a table */
	struct arena *arena; /* for the texts */
};

/* Reads the stacks of the files around each spike. A file that cannot be read is passed over. */
void spikes_name(const struct spike_naming *naming, spike_list *spikes);
