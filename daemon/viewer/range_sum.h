/* SPDX-License-Identifier: Apache-2.0 */
/* Merges the files of a range on a few threads, within bounds on time and memory. Any thread. */
#pragma once

#include "viewer/range.h"

struct range_sum {
	struct merge merge; /* not yet finished */
	size_t read; /* files; fewer than all only for a query that allows an estimate */
	double scale; /* the time of all the files, over that of those */
};

/* The caller frees @sum->merge, even after a failure. A note counts the unreadable files. */
int range_sum(struct range_sum *sum, const struct inputs *inputs, const struct range_query *query,
	      struct range_reader *progress, struct error *error);
