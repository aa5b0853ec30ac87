/* SPDX-License-Identifier: Apache-2.0 */
/* The time range that a command asks for, and which profiles belong to it. Any thread. */
#pragma once

#include "base/util.h"

/* By the wall clock. Zero leaves that end open. */
struct time_range {
	uint64_t since, until;
};

bool time_range_overlaps(struct time_range range, uint64_t start_ns, uint64_t duration_ns);

/* The other side of a comparison, when both sides have the same profile among their inputs. */
struct other_side {
	struct time_range range;
	uint64_t now_ns; /* where an open range ends; the same for both sides */
	bool wins_ties; /* whether our side wins a tie; true for exactly one side */
};

/*
 * Whether a profile goes to @range, and not to @other, which may be NULL. It goes to the side that
 * covers more of its time. Time that both cover counts only for the shorter range.
 */
bool time_range_takes(struct time_range range, const struct other_side *other, uint64_t start_ns,
		      uint64_t duration_ns);

/* Stretches of one profile's time, in order. Neither end of one is open. */
struct time_parts {
	struct time_range at[2];
	size_t count;
};

/*
 * Like time_range_takes(), for a profile that can be split at whole seconds: returns the parts that
 * go to @range. An end of a range moves to the nearest place where the profile can be split.
 */
struct time_parts time_range_split(struct time_range range, const struct other_side *other,
				   uint64_t start_ns, uint64_t duration_ns);

uint64_t time_parts_length(const struct time_parts *parts);
