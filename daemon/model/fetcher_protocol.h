/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The messages between the daemon and `pyroprof fetcher CACHE`, which downloads debug files from
 * DEBUGINFOD_URLS into a cache that is laid out like /usr/lib/debug. The fetcher parses nothing: a
 * child with no privileges talks to the server, and a sandbox checks the file.
 */
#pragma once

#include "model/helper_protocol.h"

#define FETCHER_CACHED_FORMAT ".build-id/%.2s/%s.debug" /* takes an id, and then id + 2 */

typedef char build_id_text[2 * BUILD_ID_MAX + 1];

struct fetch_request {
	build_id_text id;
	uint64_t cache_size, file_size; /* the limits, in bytes */
	uint64_t timeout_ns; /* for each 100 KiB */
	uint64_t max_time_ns; /* for one download */
};

enum fetch_outcome {
	FETCH_UNKNOWN, /* no server has the file */
	FETCH_REFUSED, /* a server sent a file that is wrong or too large */
	FETCH_FAILED, /* a server or the cache failed, and may recover */
	FETCH_DONE,
};

struct fetch_reply {
	build_id_text id, shared_id; /* @shared_id is that of the file's dwz file, or empty */
	enum fetch_outcome outcome;
	struct error problem; /* empty if there is none, or if it was reported before */
};

/* Whether @id is safe to put in a path and in a URL. */
static inline bool fetcher_takes(const char *id)
{
	return strlen(id) > 2 && strlen(id) < sizeof(build_id_text) && made_of(id, DIGITS "abcdef");
}
