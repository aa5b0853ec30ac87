/* SPDX-License-Identifier: Apache-2.0 */
/* Adds pprof files up into one profile, a file at a time. One thread at a time. */
#pragma once

#include "base/log.h"
#include "profile/profile.h"

/* A sample is kept if, for each key among the filters, it has one of that key's values. */
struct label_filter {
	const char *key, *value;
};

/* The caller sets the first three fields, zeroes the rest, and owns @profile. */
struct merge {
	struct profile *profile;
	const struct label_filter *filters;
	size_t filter_count;

	size_t filtered_out; /* samples */
	bool periods_differ; /* @profile then has the shortest */
	uint64_t magnitude; /* bounds every sum of values, so that none can overflow */
};

/* Every file must have the sample types and the period type of the first. */
int merge_file(struct merge *merge, const char *path, struct error *error);
