/* SPDX-License-Identifier: Apache-2.0 */
/* Subtracts a base profile from another, matching frames by function name. One thread at a time. */
#pragma once

#include "report/merge.h"

/* How the base is scaled. */
enum normalize {
	NORMALIZE_AUTO, /* by the number of runs if both are runs, and otherwise by time */
	NORMALIZE_NONE,
	NORMALIZE_TIME,
	NORMALIZE_TOTAL,
};

extern const char *const normalize_names[]; /* NULL at the end */

/*
 * The result has the samples of @after, and those of @base scaled, negated and labelled as pprof's
 * -diff_base does it. Its comments say how. Returns NULL if the two cannot be compared.
 */
struct profile *profile_difference(const struct merge *after, const struct merge *base,
				   enum normalize normalize, struct error *error);
