/* SPDX-License-Identifier: Apache-2.0 */
/* The samples of a compact profile as pprof's own structures. Private to profile.c. */
#pragma once

#include "base/arena.h"
#include "pprof/compact.h"

/* A zeroed one is empty. Samples share their stacks and labels, as in the compact profile. */
struct expansion {
	struct arena arena;
	VEC(uint64_t *) stacks;
	VEC(Pprof__Label *) labels;
	VEC(Pprof__Label **) label_lists;
	VEC(Pprof__Sample *) samples;
	uintptr_t values; /* where the profile's values were at the last update */
};

/* Expands what @profile has gained since the last call, and puts all samples in its tables. */
void expansion_update(struct expansion *expansion, struct compact_profile *profile);
void expansion_free(struct expansion *expansion);
