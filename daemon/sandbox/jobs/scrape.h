/* SPDX-License-Identifier: Apache-2.0 */
/* The sidecar's job: turns an endpoint's response into one interval's profile. Sandbox only. */
#pragma once

#include "base/bytes.h"
#include "model/scrape_protocol.h"
#include "sandbox/sandbox.h"

#define SCRAPE_TOO_LARGE "its profile is over the limit of %zu MiB"

struct scrape_job {
	struct scrape_sizes {
		uint64_t totals, result;
	} sizes; /* of what the job wrote to @file; only this field is copied back */

	const struct scrape_request *request;
	byte_vec body;
	int file; /* the endpoint's scratch file */
};

sandboxed job_convert_scrape;
