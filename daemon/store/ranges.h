/* SPDX-License-Identifier: Apache-2.0 */
/* A set of sample offsets, kept as sorted ranges with gaps between them. One thread at a time. */
#pragma once

#include "base/util.h"
#include "base/vec.h"

struct offset_range {
	size_t first, end;
};

typedef VEC(struct offset_range) range_set;

void ranges_add(range_set *ranges, struct offset_range range);

/* Returns the first range inside @within that is not in the set, or an empty range. */
struct offset_range ranges_first_gap(const range_set *ranges, struct offset_range within);
