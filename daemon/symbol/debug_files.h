/* SPDX-License-Identifier: Apache-2.0 */
/* Names the frames of stored profiles from debug files, found by build id. One thread. */
#pragma once

#include "symbol/describe.h"

/* A zeroed one is empty. */
struct debug_files {
	struct table by_build_id;
	struct table missing; /* build ids with unnamed frames and no debug file */
	size_t named; /* locations that had no name before */

	/* Private. */
	struct arena arena;
	struct pool *pool;
};

struct missing_file {
	const char *path;
	char build_id[];
};

/* Adds a file, or every ELF file under a directory, whatever their names. */
int debug_files_add(struct debug_files *files, const char *path, struct error *error);

/* Returns a copy of @message with more names, or NULL if there is none to add. */
struct profile *debug_files_apply(struct debug_files *files, const Pprof__Profile *message);

void debug_files_free(struct debug_files *files);
