/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses the rate that keeps the daemon within its budgets of CPU and memory. Drain thread. */
#pragma once

#include "config/config.h"

/* What the budgets count, as of the time @at. */
struct resource_usage {
	uint64_t at;
	uint64_t cpu_ns; /* of the kernel's handlers, the daemon and its helpers */
	uint64_t memory; /* the anonymous memory of the daemon's own process, in bytes */
};

struct governor {
	uint64_t frequency;

	/* Private. */
	struct resource_usage last;
	unsigned int over, under; /* consecutive intervals over, and well under, budget */
};

/* Starts at the configured rate. */
struct governor governor_new(const struct config *config, struct resource_usage usage);

/* Call it at the end of each interval. Returns the next rate, and sets @reason if it is new. */
uint64_t governor_review(struct governor *governor, const struct config *config,
			 struct resource_usage usage, struct error *reason);
