/* SPDX-License-Identifier: Apache-2.0 */
/* The time that a command asks for, and which profiles belong to it. Any thread. */
#pragma once

#include "base/util.h"

/* By the wall clock. Zero leaves that end open. */
struct time_range {
	uint64_t since, until;
};

bool time_range_overlaps(struct time_range range, uint64_t start_ns, uint64_t duration_ns);

/* One side's claim to a profile that the other side of a comparison has among its inputs too. */
struct other_side {
	struct time_range range;
	uint64_t now_ns; /* where an open span ends; the same for both sides */
	bool wins_ties; /* true for just one side */
};

/*
 * Whether a profile goes to @range. It goes to the side that asks for more of its time, and time
 * that both ask for counts for the shorter span. @other is NULL if there is no range.
 */
bool time_range_takes(struct time_range range, const struct other_side *other, uint64_t start_ns,
		      uint64_t duration_ns);
