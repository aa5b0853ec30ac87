/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The HTTP server of `pyroprof view`, and who may use it. The main thread starts and stops it, and
 * each connection has a thread of its own.
 */
#pragma once

#include "base/log.h"
#include "base/vec.h"

/* The server borrows these. */
struct viewer_options {
	const char *address, *title;
	text_list paths;
};

/* Fails if @address is malformed, or if this build has no server. */
int viewer_check(const char *address, struct error *error);

/* Lists the files, and starts no thread. Returns NULL on failure. */
struct viewer *viewer_open(const struct viewer_options *options, struct error *error);
int viewer_serve(struct viewer *viewer, struct error *error);
void viewer_close(struct viewer *viewer);

/* The page's URL, with its token, once it is served. */
const char *viewer_url(const struct viewer *viewer);
