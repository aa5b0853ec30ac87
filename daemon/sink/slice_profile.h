/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Makes a profile of a slice, with only the locations, functions and strings that its samples use.
 * It goes by index, and borrows the batch's strings. Any thread.
 */
#pragma once

#include "base/arena.h"
#include "sink/slice.h"

struct slice_profile {
	struct compact_profile compact;
	VEC(size_t) series_ends; /* for each series of the slice, where its samples end */

	/* Private. */
	struct arena arena;
	VEC(char *) strings;
	VEC(int64_t) comments;
	VEC(Pprof__Mapping *) mappings;
	VEC(Pprof__Function *) functions;
	VEC(Pprof__Location *) locations;
};

/* Keeps everything that was stored. @labels override each sample's own. @comment may be NULL. */
struct slice_profile *slice_copy(const struct slice *slice, const pair_list *labels,
				 const char *comment);

/*
 * Cuts stacks to @sink's depth. A sample has those of its process, thread, span and trace labels
 * that @sink wants. It also has those of slice_labels() that are not named in @elsewhere, which the
 * request carries outside the profile. A NULL @elsewhere stands for all of them.
 */
struct slice_profile *slice_for_server(const struct slice *slice, const struct sink_config *sink,
				       const pair_list *elsewhere);

void slice_profile_free(struct slice_profile *profile);
