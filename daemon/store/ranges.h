/* SPDX-License-Identifier: Apache-2.0 */
/* A set of offsets, as ranges in order that neither overlap nor touch. */
#pragma once

#include "base/util.h"
#include "base/vec.h"

struct offset_range {
	size_t first, end;
};

typedef VEC(struct offset_range) range_set;

void ranges_add(range_set *ranges, struct offset_range range);

/* The first part of @within that is not in the set. It is empty if there is none. */
struct offset_range ranges_first_gap(const range_set *ranges, struct offset_range within);
