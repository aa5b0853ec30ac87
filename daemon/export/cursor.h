/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How far one sink has got through the spool, in the two files that docs/storage.md describes. Any
 * call can wait for the disk. One thread at a time.
 */
#pragma once

#include "config/config.h"
#include "store/ranges.h"
#include "store/store.h"

#define CURSOR_COPIES 2

struct sink_cursor {
	uint64_t sequence; /* of the first interval that it needs */
	range_set done; /* the places in that one that were delivered or set aside */
	uint64_t destination; /* from sink_destination_key(), to find the cursor after a rename */
	int fds[CURSOR_COPIES];
};

enum cursor_state {
	CURSOR_KNOWN,
	CURSOR_NEW, /* it has no file */
	CURSOR_LOST, /* its files say nothing */
};

/*
 * Opens the cursor of @sink, which is one of @config's, in @spool. A sink that was renamed takes
 * over its old one. Unless it is known, the caller sets the sequence.
 */
enum cursor_state cursor_open(struct sink_cursor *cursor, const struct store *spool,
			      const struct config *config, const struct sink_config *sink);

/* Whether any sink has one. */
bool cursor_any(const struct store *spool);

void cursor_save(const struct sink_cursor *cursor);
void cursor_close(struct sink_cursor *cursor);
