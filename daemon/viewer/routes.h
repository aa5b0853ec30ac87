/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What `view` answers once a request has passed its checks. The routes are private to the page, so
 * they may change in any release. Each connection's thread.
 */
#pragma once

#include "pull/mhd_compat.h"
#include "viewer/range.h"
#include "viewer/timelines.h"

struct routes {
	const char *title, *nonce;
	struct history *history;
	struct timelines *timelines;
	struct range_reader ranges;
};

struct reply {
	FILE *body;
	const char *type;
	struct error error; /* stands for the body, unless the status is 200 */
};

/* Returns the HTTP status. */
unsigned int routes_answer(struct routes *routes, struct MHD_Connection *connection,
			   const char *path, struct reply *reply);
