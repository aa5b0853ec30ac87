/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps our own threads off the CPUs that are left out of sampling. Main thread. */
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
