/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The totals of many profiles by group and by second, for one sample type. A group is a service,
 * or the samples that share the values of other labels. What is read from a daemon's files is
 * cached on disk, so a later run need not open them. One thread at a time.
 *
 * Call summary_set_inputs(), and then summary_read() until no file is left. Repeat both to follow
 * a running daemon. summary_table() may be called at any point, and covers what has been read.
 */
#pragma once

#include "report/inputs.h"

/* The summary borrows all that these point to. Zero is the default for each. */
struct summary_options {
	const char *sample_type;
	text_list by; /* the labels that make a group; by default, the service */
	const struct filter *filter;
};

struct summary_state {
	size_t files, files_left; /* that have been read, and that have yet to be */
	size_t files_cached; /* of @files, those that the cache answered for */
	size_t files_undated; /* likewise, those that give no time and so are in no table */
	struct time_range time; /* from the first file's start to the last one's end, or zeros */
	struct time_range exact_time; /* likewise, but not widened to whole seconds */
	size_t groups; /* which are numbered from 0, and keep their numbers */
	size_t keys; /* the labels that make a group */

	/* These are set by the first file that is read. */
	const char *sample_type, *unit;
	bool is_gauge;
	type_set types; /* the profile types that have its columns */
	double sample_weight; /* the most that one tick of a timer weighs; 0 if there is no timer */
};

struct summary *summary_new(const struct summary_options *options);
void summary_free(struct summary *summary);

/* The result lives as long as @summary, and stays up to date. */
const struct summary_state *summary_state(const struct summary *summary);

/*
 * Makes @inputs the summary's files: queues those that are new, and forgets those that have gone.
 * Their cpu_files count as time that was profiled. The caller may then free @inputs.
 */
void summary_set_inputs(struct summary *summary, const struct inputs *inputs);

/*
 * Reads queued files, the newest first, for about @budget_ns. A file that fails ends the call, and
 * stays a gap; the caller may go on with the rest. A file that has been rotated away is no error.
 */
int summary_read(struct summary *summary, uint64_t budget_ns, struct error *error);

/* Reads every queued file, and shows its progress on a terminal. */
int summary_read_all(struct summary *summary, struct error *error);

/* Adds a profile that is in memory. The next summary_set_inputs() would forget it. */
int summary_add_message(struct summary *summary, const Pprof__Profile *message,
			struct error *error);

/* The name of label number @key. */
const char *summary_key(const struct summary *summary, size_t key);

/* The group's value of that label, or "" if it has none. It is as in the file, so not printable. */
const char *summary_label(const struct summary *summary, uint32_t group, size_t key);

/* Whether @sample, of any profile, has the group's labels. */
bool summary_group_has(const struct summary *summary, uint32_t group, const Pprof__Profile *message,
		       const Pprof__Sample *sample);

/* For a gauge, each number is a level: the mean over the time that has a file, or the highest. */
struct summary_series {
	uint32_t group; /* except in a table's @rest and @all */
	double total;
	double *values; /* the sum in each bucket */
	double *peaks; /* the most in any one second of each bucket */
};

struct summary_table {
	uint64_t start, end; /* in seconds since the epoch; the last bucket may be cut short */
	uint64_t step; /* the seconds in a bucket */
	size_t buckets;
	double *covered; /* the seconds of each bucket that have a file; 0 is a gap, and not idle */
	double covered_total;
	double coarse_share; /* the part of the total that is placed only to its file's time */
	double coarse_seconds; /* the longest such file */
	VEC(struct summary_series) series; /* the largest first; none has a total of 0 */
	size_t rest_groups; /* that did not fit in @series */
	struct summary_series rest, all;

	struct arena arena; /* private */
};

struct summary_query {
	struct time_range range; /* widened to whole seconds; an open end is that of the files */
	size_t buckets; /* at most; there are fewer if that makes each a whole number of seconds */
	size_t series; /* at most, besides @pinned */
	uint64_t step; /* the least seconds in a bucket, or 0 */
	const uint32_t *pinned; /* groups that get a series however small they are */
	size_t pinned_count;
};

/* The table has no buckets if the range is empty. */
void summary_table(struct summary *summary, struct summary_query query,
		   struct summary_table *table);
void summary_table_free(struct summary_table *table);

#define SUMMARY_WINDOW 256 /* seconds */

struct summary_seconds {
	uint32_t group;
	double coarse_seconds; /* the longest file that places some of it only to its own time */
	double values[SUMMARY_WINDOW]; /* a gauge's are levels */
};

struct summary_window {
	uint64_t start; /* in seconds since the epoch */
	size_t length;
	double covered[SUMMARY_WINDOW]; /* the part of each second that has a file */
	VEC(struct summary_seconds) groups; /* those that may have a value here, in no order */
};

/* Gives every second of @range that has a file to @visit, in order, a window at a time. */
void summary_scan(struct summary *summary, struct time_range range,
		  void (*visit)(const struct summary_window *window, void *context), void *context);
