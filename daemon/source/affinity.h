/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Which CPUs threads run on, when some are left out of sampling: keeps our own threads off those,
 * and warns if a target that the user named runs there. Main thread.
 */
#pragma once

#include "source/source.h"

/* The caller zeroes it before the first use. */
struct affinity {
	struct cpus original, current;
};

/*
 * Moves each of our threads off @left_out, and off isolated CPUs even if those are sampled. Later
 * threads and children inherit that. Pass @with_descendants only if every descendant is a helper.
 */
void affinity_avoid(struct affinity *affinity, const struct cpus *left_out, bool with_descendants);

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
