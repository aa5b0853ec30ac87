/* SPDX-License-Identifier: Apache-2.0 */
/* Names the frames of stored profiles from debug files, found by build id. One thread. */
#pragma once

#include "symbolize/address_lines.h"
#include "symbolize/debuginfod.h"

/* A zeroed one is empty. */
struct debug_files {
	struct table by_build_id;
	struct table missing; /* build ids with unnamed frames and no debug file */
	size_t named; /* locations that had no name before */

	/* Private. */
	struct arena arena;
	struct pool *pool;
	text_list search_paths; /* where its helpers look for the other files of DWARF */
	struct debuginfod *debuginfod; /* or NULL */
};

struct missing_file {
	const char *path;
	char build_id[];
};

/* Adds a file, or every ELF file under a directory, whatever their names. */
int debug_files_add(struct debug_files *files, const char *path, struct error *error);

/* What no added file has is then fetched. Borrows @settings, which may name no server. */
void debug_files_use_servers(struct debug_files *files, const struct debuginfod_settings *settings);

/* Returns a copy of @message with more names, or NULL if there is none to add. */
struct profile *debug_files_apply(struct debug_files *files, const Pprof__Profile *message);

void debug_files_free(struct debug_files *files);
