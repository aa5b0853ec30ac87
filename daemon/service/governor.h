/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses the rate that keeps the daemon within its budgets of CPU and memory. Drain thread. */
#pragma once

#include "config/config.h"

/* What the daemon's own process has used, as of the time @at. */
struct resource_usage {
	uint64_t at, cpu_ns;
	uint64_t memory; /* in bytes, without the rings and mapped files */
};

struct governor {
	uint64_t frequency;

	/* Private. */
	struct resource_usage last;
	unsigned int over, under; /* consecutive intervals over, and well under, budget */
};

struct resource_usage usage_now(void);

/* Starts at the configured rate. */
struct governor governor_new(const struct config *config, struct resource_usage usage);

/* Call it at the end of each interval. Returns the next rate, and sets @reason if it is new. */
uint64_t governor_review(struct governor *governor, const struct config *config,
			 struct resource_usage usage, struct error *reason);
