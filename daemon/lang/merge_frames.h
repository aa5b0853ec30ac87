/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Merges an interpreter's frames into the native stack. The frames that one call of its evaluator
 * ran are a group, and replace that call's frame. The interpreter's own native frames between two
 * groups are dropped. Drain thread.
 */
#pragma once

#include "lang/walker_frames.h"

/* Scratch space. A zeroed one is ready. */
struct merge_scratch {
	struct walker_frames interpreted;
	frame_list merged;
	size_t groups_inserted;
	size_t after_last_group; /* an index into @merged, or 0 */
};

/* Merges @walked into the frames of @walk, which ended in @end. Returns the merged stack's end. */
enum walk_end merge_frames(struct merge_scratch *scratch, struct functions *functions,
			   const struct walker_result *walked, const struct walk *walk,
			   enum walk_end end);

/* Whether the merged stack has an unknown function, or an evaluator with no interpreter frames. */
bool merge_lacks_frames(const struct walk *walk);

/* The runtime of the first evaluator among the native frames, or NULL. */
const struct runtime *merge_find_interpreter(const struct walk *walk);

void merge_scratch_free(struct merge_scratch *scratch);
