/* SPDX-License-Identifier: Apache-2.0 */
/* Decides whether a difference is a regression, for `report --fail-above`. Any thread. */
#pragma once

#include "report/noise.h"

enum verdict {
	VERDICT_PASSED,
	VERDICT_INCONCLUSIVE, /* the noise could hide a change above the limit */
	VERDICT_FAILED,
};

extern const char *const verdict_names[];

/* The caller sets @limit. */
struct gate {
	double limit; /* as a fraction of the base */
	enum verdict verdict;
	struct tally total;
	double noise;
	bool is_spread; /* the noise is that between runs, and not that of sampling */
};

/*
 * Judges the total alone: it fails if it grew by more than the limit, and by more than the noise.
 * Returns -1 if there is nothing to judge, so that a misspelled filter cannot pass forever.
 */
int gate_judge(struct gate *gate, const Pprof__Profile *difference, const char *sample_type,
	       struct error *error);

void gate_log(const struct gate *gate);
