/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Has helpers search files for one event's functions, remembers the answers, and asks for probes
 * where there are any. Drain thread.
 */
#pragma once

#include "model/event_spec.h"
#include "probe/probed_files.h"

struct probe_search {
	const struct event_spec *spec;
	struct probed_files files;
	bool is_quiet; /* problems are not logged as they come, since the caller will show them */

	/* Private. */
	struct pool *pool;
	struct table by_file;
	size_t pending;
};

/* As probed_files_want(). Returns false while the file has yet to be searched. */
bool probe_search_want(struct probe_search *search, const struct probe_file *file, bool reinsert);

/* Whether some file that is still in use has places to probe. */
bool probe_search_has_sites(const struct probe_search *search);

/* Whether a file that is still in use has places to probe, and a base name that starts with @name.
 */
bool probe_search_has_file(const struct probe_search *search, const char *name);

/* Why a file that is still in use, and should have probes, has none; or NULL. */
const char *probe_search_problem(const struct probe_search *search);

/* Forgets the files that have not been asked about for a while. */
void probe_search_sweep(struct probe_search *search);

/* Call it only after the helper pools have been freed. */
void probe_search_free(struct probe_search *search);
