/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The messages between the export thread and `pyroprof-sidecar scrape`. A request comes with the
 * endpoint's scratch file, which starts with the totals from its last scrape. The sidecar writes
 * the new totals there, and then the result. Both are uncompressed pprof. Replies come in any
 * order.
 */
#pragma once

#include "base/message.h"
#include "base/pairs.h"
#include "model/types.h"

#define SCRAPE_PROGRAM "pyroprof-sidecar"
#define SCRAPE_COMMAND "scrape"
#define SCRAPE_SIZE_MAX (16 * MIB)
#define SCRAPE_SLACK_SECONDS 10 /* a request's process ends this long after its timeout */

struct scrape_request {
	uint64_t serial;
	enum profile_type type;
	uint32_t timeout_ms, seconds; /* @seconds is the length of a CPU profile */
	uint64_t totals_size;
	char url[PAIR_VALUE_MAX + 1];
};

struct scrape_reply {
	uint64_t serial;
	uint64_t totals_size, result_size;
	struct error problem; /* unless this is empty, the file has no new result */
};
