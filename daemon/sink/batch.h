/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A batch is one stored profile on its way to the sinks. Its samples are sorted by series, in an
 * order that no setting changes, so an offset means the same after a restart. A batch never changes
 * once it is shared, so any thread may read it.
 */
#pragma once

#include "base/pairs.h"
#include "pprof/profile.h"

/* The samples that agree in every text label, except process, thread, span and trace labels. */
struct series {
	pair_list labels;
	size_t first, end; /* offsets of its samples */
};

struct batch {
	const struct compact_profile *profile;
	const Pprof__Profile *tables; /* the profile's */
	size_t sample_count;
	enum profile_type type;
	VEC(struct series) series;
	char *path; /* from malloc(): a file that may hold the whole batch; or NULL */

	/* Private. */
	struct profile *owned;
	unsigned int references;
};

/*
 * Takes a profile that has not been stored yet, and puts each service's series next to each other.
 * Store the batch's profile, whose samples are then in the order of their offsets.
 */
struct batch *batch_new(struct profile *profile);

/* Makes the batch of a stored profile, which may come from anywhere. */
struct batch *batch_import(const Pprof__Profile *message, bool with_times);

struct batch *batch_hold(struct batch *batch);
void batch_release(struct batch *batch);

const struct series *batch_series(const struct batch *batch, size_t offset);

/* Whether samples of one series may differ in the label @name. */
bool label_is_per_sample(const char *name);
