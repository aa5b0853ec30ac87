/* SPDX-License-Identifier: Apache-2.0 */
/*
 * pyroprof fetcher CACHE: fills a cache of debug files from the servers in DEBUGINFOD_URLS, one
 * request on its standard input at a time. The cache is laid out as /usr/lib/debug is. The fetcher
 * only moves bytes: a child with no privileges talks to the server, and a sandbox checks the file.
 */
#pragma once

#include "model/helper_protocol.h"

#define FETCHER_CACHED_FORMAT ".build-id/%.2s/%s.debug" /* with an id, and the id plus 2 */

typedef char build_id_text[2 * BUILD_ID_MAX + 1];

struct fetch_request {
	build_id_text id;
	uint64_t cache_size, file_size; /* the most of each */
	uint64_t timeout_ns; /* for each 100 KiB */
	uint64_t max_time_ns; /* for one download */
};

enum fetch_outcome {
	FETCH_UNKNOWN, /* to every server */
	FETCH_REFUSED, /* what came is of no use */
	FETCH_FAILED, /* a server or the cache is out of order, and may recover */
	FETCH_DONE,
};

struct fetch_reply {
	build_id_text id, shared_id; /* the second is that of its dwz file, or empty */
	enum fetch_outcome outcome;
	struct error problem; /* empty if there is none, or if it has been told already */
};

/* Whether @id may go into a path and a URL. */
static inline bool fetcher_takes(const char *id)
{
	return strlen(id) > 2 && strlen(id) < sizeof(build_id_text) && made_of(id, DIGITS "abcdef");
}
