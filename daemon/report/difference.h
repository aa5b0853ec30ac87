/* SPDX-License-Identifier: Apache-2.0 */
/* One profile less another, matched by function name. One thread at a time. */
#pragma once

#include "report/merge.h"

/* How the base is scaled. */
enum normalize {
	NORMALIZE_AUTO, /* runs of a command to the same number of runs, and windows by time */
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
