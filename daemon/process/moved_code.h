/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Huge-page loaders copy a file's code to anonymous memory at the same address. /proc then shows
 * executable memory between two mappings of that file, in a range that the loader keeps for it.
 * This filter on the lines of /proc/PID/maps gives such memory back to its file. Any thread.
 */
#pragma once

#include "base/procfs.h"

/* A zeroed one is ready for the first line. */
struct moved_code {
	struct map_entry file; /* the last line, or the last before @gap; its path is not kept */
	bool file_is_executable;
	struct map_entry gap; /* anonymous code after @file, which has not been passed on yet */
};

/* Takes the next line, and passes executable mappings on to @visit. */
void moved_code_filter(struct moved_code *filter, const struct map_entry *line, bool executable,
		       procfs_visitor *visit, void *context);
