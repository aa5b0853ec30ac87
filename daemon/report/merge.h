/* SPDX-License-Identifier: Apache-2.0 */
/* Merges pprof files, or folded stacks, into one profile. One thread at a time. */
#pragma once

#include "base/log.h"
#include "report/coverage.h"
#include "report/label_keys.h"
#include "report/time_buckets.h"

struct merge_input {
	const char *path;
	bool is_interval; /* a daemon stored it, so it is a window of time */
	const struct other_side *shared_with; /* NULL unless that side has the file too */
};

/* What one run of a command cost, in the sample type that will be shown. */
struct merge_run {
	double total, unfocused, duration_ns;
};

/* The caller sets the first group of fields, zeroes the rest, and owns @profile. */
struct merge {
	struct profile *profile;
	const struct filter *filter; /* or NULL */
	struct label_keys *keys; /* if not NULL, gets those of all samples, filtered out or not */
	struct time_range range; /* to the second in a file that has times; others are not split */
	const char *sample_type; /* that will be shown, or NULL; a gauge's files are not split */
	bool with_lines; /* a difference from this merge matches frames by their lines too */
	bool without_stacks; /* they are not needed, and may be left empty */
	bool without_addresses; /* they are not needed, and are 0 wherever there is a name */
	struct time_buckets *times; /* if not NULL, gets the times; only with no other side */
	bool with_comments; /* if not, only the notes of the last file that has any are kept */
	VEC(char) notes; /* those, each with its NUL */

	size_t files; /* merged so far */
	struct coverage coverage; /* of what was taken from those files */
	size_t left_to_other; /* files in @range that went to the other side of a comparison */
	struct coverage left_to_other_time;
	size_t filtered_out; /* samples */
	VEC(long double) unfocused; /* by column, the total of the samples that pass the labels */
	VEC(struct merge_run) runs; /* one for each file that is one whole run */
	double weighted, weights_total; /* their ratio is the mean of the files' noise_weight() */
	bool periods_differ; /* @profile then has the shortest */
	uint64_t magnitude; /* bounds every sum of values, so that none can overflow */
};

/* Every file must have the sample types and the period type of the first. */
int merge_file(struct merge *merge, const struct merge_input *input, struct error *error);

/*
 * Adds what @part has merged, and frees it. It has the settings of @merge, with no @times and no
 * other side, so that threads can each merge some of the files.
 */
int merge_join(struct merge *merge, struct merge *part, struct error *error);

/* Adds to the duration, for time that has no file. */
void merge_add_time(struct merge *merge, int64_t duration_ns);

int merge_check_types(const Pprof__Profile *to, const Pprof__Profile *from, struct error *error);

/* Call it after the last file. Turns gauges' sums into means, and records the coverage. */
void merge_finish(struct merge *merge);

/* Frees what the merge holds, with @profile. */
void merge_free(struct merge *merge);
