/* SPDX-License-Identifier: Apache-2.0 */
/* Exponential backoff, for everything that is tried again after a failure. Any thread. */
#pragma once

#include "base/util.h"

struct backoff {
	uint64_t first_ns, longest_ns;
};

/* Returns the pause that follows one of @pause_ns, which is 0 before the first failure. */
static inline uint64_t backoff_next(struct backoff backoff, uint64_t pause_ns)
{
	return MIN(MAX(2 * pause_ns, backoff.first_ns), backoff.longest_ns);
}

/*
 * Returns an arbitrary time below @ns. Added to a pause, it keeps a fleet from retrying in step.
 * The low digits of the clock are random enough for that.
 */
static inline uint64_t backoff_jitter(uint64_t ns)
{
	return now_ns() * UINT64_C(0x9e3779b97f4a7c15) % MAX(ns, 1);
}
