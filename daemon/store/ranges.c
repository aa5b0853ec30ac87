// SPDX-License-Identifier: Apache-2.0
#include "store/ranges.h"

static int compare_runs(const void *a, const void *b)
{
	return compare_u64(((const struct offset_range *)a)->first,
			   ((const struct offset_range *)b)->first);
}

void ranges_add(range_set *ranges, struct offset_range range)
{
	if (range.first >= range.end)
		return;
	for (size_t i = ranges->len; i--;) {
		if (ranges->at[i].end < range.first || ranges->at[i].first > range.end)
			continue;
		range = (struct offset_range){ MIN(range.first, ranges->at[i].first),
					       MAX(range.end, ranges->at[i].end) };
		vec_remove(ranges, i);
	}
	vec_push(ranges, range);
	vec_sort(ranges, compare_runs);
}

struct offset_range ranges_first_gap(const range_set *ranges, struct offset_range within)
{
	vec_for_each(range, ranges) {
		if (range->first <= within.first)
			within.first = MIN(MAX(within.first, range->end), within.end);
		else
			within.end = MIN(within.end, range->first);
	}
	return within;
}
