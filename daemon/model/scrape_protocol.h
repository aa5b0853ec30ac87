/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the daemon asks of `pyroprof-sidecar scrape`, on its standard input, by
 * model/helper_protocol.h's messages. A request comes with the endpoint's own scratch file, which
 * starts with the last totals that it gave. The sidecar leaves the new totals there, and the result
 * after them. Both are pprof, not gzipped. Replies come in any order.
 */
#pragma once

#include "base/message.h"
#include "base/pairs.h"
#include "model/types.h"

#define SCRAPE_PROGRAM "pyroprof-sidecar"
#define SCRAPE_COMMAND "scrape"
#define SCRAPE_SIZE_MAX (16 * MIB)
#define SCRAPE_SLACK_SECONDS 10 /* past its timeout, the process of a request ends */

struct scrape_request {
	uint64_t serial;
	enum profile_type type;
	uint32_t timeout_ms, seconds; /* the second is the length of a CPU profile */
	uint64_t totals_size;
	char url[PAIR_VALUE_MAX + 1];
};

struct scrape_reply {
	uint64_t serial;
	uint64_t totals_size, result_size;
	struct error problem; /* if it is not empty, the file is as it was */
};
