/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The functions that helpers and the fetcher pass to sandbox_run(). Each takes as its state the
 * struct that is declared above it. Sandbox only.
 */
#pragma once

#include "model/fetcher_protocol.h"
#include "sandbox/container/metadata.h"
#include "sandbox/dwarf/lines.h"
#include "sandbox/elf/tables_builder.h"
#include "sandbox/elf/usdt.h"
#include "sandbox/sandbox.h"

/* The files that a helper has opened for one request. An absent descriptor is -1. */
struct helper_job {
	struct helper_results {
		struct debug_id debug_id;
		uint32_t checksum;
		enum lines_need need;
	} results; /* only this field is copied back */

	const struct helper_request *request;
	int binary_fd, debug_fd, input, output;
	const struct dwarf_files *dwarf_files;
	struct metadata_files metadata;
};

sandboxed job_identify; /* sets the debug id from the binary */
sandboxed job_match_debug_file; /* fails unless the debug file matches the debug id */
sandboxed job_extract_tables; /* writes the tables to @output, and sets the checksum */
sandboxed job_symbolize; /* runs lines_answer() from @input to @output, and sets the need */
sandboxed job_find_probes; /* writes the probes that the request asks for to @output */
sandboxed job_read_metadata; /* writes a container's packed meta labels to @output */

/* Tests whether @fd is dwz's file with @shared_id or, if that is NULL, which @units it holds. */
struct dwarf_file_job {
	const char *shared_id;
	struct split_file *const *units;
	size_t count;
	int fd;
	uint8_t held[]; /* for each unit; the whole struct is copied back, so read only this */
};

sandboxed job_match_dwarf_file;

/* Tests whether the downloaded file @fd is a complete debug file with the build id @id. */
struct download_job {
	build_id_text shared_id; /* the id of its dwz file; only this field is copied back */
	const char *id;
	int fd;
};

sandboxed job_check_download;

/* Fills @builder from @elf and from @debug, which may be NULL. Partial damage is only a warning. */
int extract(Elf *elf, Elf *debug, struct tables_builder *builder, struct error *error);

/* Fills in the segments of code, which is the first thing that extract() does. */
void extract_segments(Elf *elf, struct tables_info *info);

/*
 * Finds where in @elf the uprobes of @query belong. Fails if it lacks what that names, unless that
 * is exceptions, for which @error may be set as a warning. @debug may be NULL.
 */
int probe_sites_find(Elf *elf, Elf *debug, const struct probe_query *query, probe_list *probes,
		     struct error *error);
