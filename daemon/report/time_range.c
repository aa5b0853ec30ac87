// SPDX-License-Identifier: Apache-2.0
#include "report/time_range.h"

static struct time_range intersect(struct time_range a, struct time_range b)
{
	return (struct time_range){ MAX(a.since, b.since),
				    MIN(a.until ?: UINT64_MAX, b.until ?: UINT64_MAX) };
}

static uint64_t length(struct time_range range, uint64_t open_end)
{
	uint64_t end = range.until ?: open_end;

	return end - MIN(range.since, end);
}

static uint64_t overlap(struct time_range range, uint64_t start_ns, uint64_t duration_ns)
{
	return length(
		intersect(range, (struct time_range){ start_ns, start_ns + MAX(duration_ns, 1) }),
		0);
}

bool time_range_overlaps(struct time_range range, uint64_t start_ns, uint64_t duration_ns)
{
	return overlap(range, start_ns, duration_ns) > 0;
}

bool time_range_takes(struct time_range range, const struct other_side *other, uint64_t start_ns,
		      uint64_t duration_ns)
{
	uint64_t ours = overlap(range, start_ns, duration_ns), theirs, shared;
	int order;

	if (!ours || !other)
		return ours;
	theirs = overlap(other->range, start_ns, duration_ns);
	shared = overlap(intersect(range, other->range), start_ns, duration_ns);
	order = compare_u64(length(range, other->now_ns), length(other->range, other->now_ns));
	if (order > 0)
		ours -= shared;
	else if (order < 0)
		theirs -= shared;
	return ours == theirs ? other->wins_ties : ours > theirs;
}
