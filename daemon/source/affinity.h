/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps our own threads and helpers off the CPUs that are left alone. The main thread. */
#pragma once

#include "base/cpus.h"

/* It starts zeroed. */
struct affinity {
	struct cpus original, current;
};

/*
 * Moves each of our threads off @left_out, and off isolated CPUs even if they are sampled. What we
 * start later inherits that. Our descendants move too if they are all helpers.
 */
void affinity_avoid(struct affinity *affinity, const struct cpus *left_out, bool with_descendants);
