/* SPDX-License-Identifier: Apache-2.0 */
/* The inside of a summary. Private to summary.c, which fills it, and summary_table.c. */
#pragma once

#include "base/interner.h"
#include "report/summary_cache.h"
#include "report/summary_entry.h"

struct summary_file {
	struct summary_entry
		*entry; /* without its texts; NULL until it is read, or if that fails */
	char *path; /* while it is queued */
	uint64_t start_ns; /* as a stored file's name gives it; otherwise 0 */
	bool is_stored, is_listed, is_cached, has_failed;
	bool is_quiet; /* it only says that its time was profiled */
	char identity[];
};

struct summary {
	struct summary_options options;
	struct summary_state state;
	struct table files; /* by identity */
	VEC(struct summary_file *) queue; /* the next is last */
	struct interner group_index;
	text_list groups; /* each one's label values, end to end */
	struct arena arena;

	VEC(const struct summary_entry *) entries; /* the dated ones */
	bool is_sorted; /* by their first seconds */

	struct summary_cache cache;
	byte_vec title; /* of the cache's shards: the options, and then the directory and hour */
	size_t options_size;
	char *directory, *real_directory; /* of the last file that was looked up */
};
