/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a walker's items into an interpreter's frames. Drain thread. */
#pragma once

#include "lang/functions.h"

/* A zeroed one is ready. A group is the frames that one call of the evaluator ran. */
struct walker_frames {
	frame_list frames; /* leaf first */
	VEC(size_t) group_ends; /* indexes into @frames */
	bool presumed; /* see TAG_PRESUMED */
};

static inline size_t walker_frames_group_start(const struct walker_frames *read, size_t group)
{
	return group ? read->group_ends.at[group - 1] : 0;
}

/* Fills @read. Returns END_ROOT, or the reason that the frames stop short. */
enum walk_end walker_frames_read(struct walker_frames *read, struct functions *functions,
				 const struct runtime *runtime, const struct walker_result *walked,
				 const struct registers *registers);
