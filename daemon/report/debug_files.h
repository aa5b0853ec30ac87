/* SPDX-License-Identifier: Apache-2.0 */
/* Symbolizes stored profiles from debug files, which it finds by build id. Main thread. */
#pragma once

#include "symbolize/address_lines.h"
#include "symbolize/debuginfod.h"

/* A zeroed struct is empty. */
struct debug_files {
	struct table by_build_id;
	struct table missing; /* build ids with unnamed frames and no debug file */
	size_t named; /* locations that had no name before */

	/* Private. */
	struct arena arena;
	struct pool *pool;
	text_list search_paths; /* where helpers look for split DWARF and dwz files */
	struct debuginfod *debuginfod; /* or NULL */
};

struct missing_file {
	const char *path;
	char build_id[];
};

/* Adds a file, or every ELF file under a directory, whatever their names. */
int debug_files_add(struct debug_files *files, const char *path, struct error *error);

/* Fetches from debuginfod what the added files lack. Borrows @settings, which may have no URL. */
void debug_files_use_servers(struct debug_files *files, const struct debuginfod_settings *settings);

/* Returns a copy of @message with more names, or NULL if there is none to add. */
struct profile *debug_files_apply(struct debug_files *files, const Pprof__Profile *message);

void debug_files_free(struct debug_files *files);
