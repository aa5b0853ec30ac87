/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What `report --timeline` shows: each group's use over time, and the largest spikes.
 * timeline_text.c and timeline_json.c write it. The main thread.
 */
#pragma once

#include "report/output.h"
#include "report/spikes.h"

#define TIMELINE_ROWS 8 /* by default: of groups, and of spikes */

struct timeline {
	const struct view_options *options;
	struct summary *summary;
	const struct summary_state *state;
	struct time_range range; /* the part of what was asked for that the files span */
	spike_list spikes;
	text_list notes; /* printable caveats about the data */

	/* Private. */
	struct summary_options summary_options;
	struct arena arena;
};

/* Borrows its arguments. Call timeline_free() even if it fails. */
int timeline_read(struct timeline *timeline, const struct inputs *inputs,
		  const struct filter *filter, const struct view_options *options,
		  struct error *error);
void timeline_free(struct timeline *timeline);

/* Adds to the notes the warnings that @message holds as comments. */
void timeline_add_warnings(struct timeline *timeline, const Pprof__Profile *message);

/* Writes it to standard output, as text or JSON. */
int timeline_print(const struct timeline *timeline, struct error *error);

/* Makes a table of at most @buckets, with the largest groups and those that have a spike. */
void timeline_table(const struct timeline *timeline, size_t buckets, struct summary_table *table);

/* A failed write shows in ferror(). */
void timeline_write(FILE *out, const struct timeline *timeline);
void timeline_write_json(FILE *out, const struct timeline *timeline);
