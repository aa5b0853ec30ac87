/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A cursor records how far one sink has got through the spool, in two files; see
 * docs/developers/storage.md. Any call may block on the disk. The sink's worker thread calls these.
 */
#pragma once

#include "config/config.h"
#include "store/ranges.h"
#include "store/store.h"

#define CURSOR_COPIES 2

struct sink_cursor {
	uint64_t sequence; /* of the first interval that the sink needs */
	range_set done; /* the offsets in that interval that were delivered or set aside */
	uint64_t destination; /* from sink_destination_key(), to find the cursor after a rename */
	int fds[CURSOR_COPIES];
};

enum cursor_state {
	CURSOR_KNOWN,
	CURSOR_NEW, /* it has no file */
	CURSOR_LOST, /* its files exist, but cannot be parsed */
};

/*
 * Opens the cursor of @sink, which is one of @config's. A renamed sink takes over its old cursor.
 * Unless the result is CURSOR_KNOWN, the caller sets the sequence.
 */
enum cursor_state cursor_open(struct sink_cursor *cursor, const struct store *spool,
			      const struct config *config, const struct sink_config *sink);

/* Whether @spool holds the cursor of any sink. The main thread asks, before workers start. */
bool cursor_any(const struct store *spool);

void cursor_save(const struct sink_cursor *cursor);
void cursor_close(struct sink_cursor *cursor);
