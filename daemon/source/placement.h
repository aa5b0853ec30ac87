/* SPDX-License-Identifier: Apache-2.0 */
/* Warns if a target that the user named runs on CPUs that are not sampled. Main thread. */
#pragma once

#include "source/source.h"

/* The caller zeroes it before the first use. */
struct placement {
	struct placement_check *check; /* still running from an earlier call, or NULL */
};

/*
 * Warns and returns true if a thread in @config's scope last ran on a CPU that is left out. If the
 * check takes over 100 ms, it goes on in the background, and a later call returns its result.
 */
bool placement_warn(struct placement *placement, const struct source_config *config);
void placement_free(struct placement *placement);
