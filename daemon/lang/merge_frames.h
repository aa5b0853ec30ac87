/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Puts an interpreter's frames among the native ones. Those that one call of its evaluator ran take
 * that call's place, and the interpreter's own frames between two of them go. Drain thread.
 */
#pragma once

#include "lang/functions.h"

/* Scratch space. A zeroed one is ready. */
struct merge_scratch {
	frame_list interpreted, merged;
	VEC(size_t) group_ends; /* in @scripted */
	bool presumed; /* see TAG_PRESUMED */
};

/* Changes the frames of @walk, which ended in @end. Returns how it ends now. */
enum walk_end merge_frames(struct merge_scratch *scratch, struct functions *functions,
			   const struct walker_result *walked, const struct walk *walk,
			   enum walk_end end);

/*
 * After all weaving: whether a function has no name, or an interpreter was running code of which
 * the module should have found frames, and found none.
 */
bool merge_lacks_frames(const struct walk *walk);

void merge_scratch_free(struct merge_scratch *scratch);
