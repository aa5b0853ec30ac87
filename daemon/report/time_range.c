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

/* Returns the whole second within @profile, or the end of it, that is nearest to @moment. */
static uint64_t nearest_cut(uint64_t moment, struct time_range profile)
{
	uint64_t inside = MIN(MAX(moment, profile.since), profile.until);
	uint64_t second = inside - inside % NS_PER_SEC;
	uint64_t before = MAX(second, profile.since),
		 after = MIN(second + NS_PER_SEC, profile.until);

	return inside - before < after - inside ? before : after;
}

static struct time_range cut(struct time_range range, struct time_range profile)
{
	return (struct time_range){ nearest_cut(range.since, profile),
				    nearest_cut(range.until ?: UINT64_MAX, profile) };
}

static void add_part(struct time_parts *parts, uint64_t since, uint64_t until)
{
	if (since < until)
		parts->at[parts->count++] = (struct time_range){ since, until };
}

static bool keeps_shared_time(struct time_range range, const struct other_side *other)
{
	int order = compare_u64(length(range, other->now_ns), length(other->range, other->now_ns));

	return order ? order < 0 : other->wins_ties;
}

struct time_parts time_range_split(struct time_range range, const struct other_side *other,
				   uint64_t start_ns, uint64_t duration_ns)
{
	const struct time_range profile = { start_ns, start_ns + duration_ns };
	struct time_range ours = cut(range, profile), theirs = { 0 };
	struct time_parts parts = { .count = 0 };

	if (other && !keeps_shared_time(range, other))
		theirs = cut(other->range, profile);
	if (theirs.since < theirs.until) {
		add_part(&parts, ours.since, MIN(ours.until, theirs.since));
		add_part(&parts, MAX(ours.since, theirs.until), ours.until);
	} else {
		add_part(&parts, ours.since, ours.until);
	}
	return parts;
}

uint64_t time_parts_length(const struct time_parts *parts)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < parts->count; i++)
		sum += parts->at[i].until - parts->at[i].since;
	return sum;
}
