/* SPDX-License-Identifier: Apache-2.0 */
/* The profiles being filled: the main one, the pull endpoint's and the live one. Drain thread. */
#pragma once

#include "aggregate/interval.h"

/* The limit for all profiles but the main one together. Past it, the largest is emptied. */
#define OPEN_PROFILES_MAX_MIB 64

struct open_profile {
	struct interval *interval; /* NULL from open_profiles_end() to open_profiles_begin() */
	uint64_t began_at;
	size_t size; /* roughly, in bytes; any thread may load this atomically */
	bool overflowed; /* it was emptied, and takes no more samples; atomic too */

	/* Private. */
	char *service; /* or NULL, for all */
	bool has_all_types; /* that the source delivers; otherwise only CPU */
	struct losses losses[TYPE_COUNT]; /* the totals when it began */
};

struct open_profiles {
	VEC(struct open_profile *) all; /* the main one first */
	size_t size_limit; /* of each of the main one's intervals, for interval_add_within() */

	/* Private. */
	size_t size;
	struct source *source;
	struct losses earlier_losses[TYPE_COUNT]; /* of replaced sources, and the daemon's */
};

void open_profiles_init(struct open_profiles *profiles, struct source *source);
void open_profiles_free(struct open_profiles *profiles);

/* Call it after the old source has stopped, and before that is closed. */
void open_profiles_switch(struct open_profiles *profiles, struct source *source);

/* Opens and begins a profile, of CPU or of all types. It must be ended before it is closed. */
struct open_profile *open_profiles_open(struct open_profiles *profiles, const char *service,
					bool all_types);
void open_profiles_close(struct open_profiles *profiles, struct open_profile *open_profile);

/* Starts new intervals, from the time at which the previous ones ended. */
void open_profiles_begin(struct open_profiles *profiles, struct open_profile *open_profile);

/* Seals and returns the intervals as of @time, or now if that is 0. NULL if they overflowed. */
struct interval *open_profiles_end(struct open_profiles *profiles,
				   struct open_profile *open_profile, uint64_t time,
				   const packed_pairs *lost_labels);

/* Adds a sample to each open profile that wants it. */
void open_profiles_add(struct open_profiles *profiles, enum profile_type type,
		       const struct trace *trace, struct amount amount, enum walk_end end,
		       bool overflowed);

/* Counts as lost a sample that the source delivered but that cannot be kept. */
void open_profiles_lose(struct open_profiles *profiles, enum profile_type type,
			enum loss_cause cause, uint64_t weight);

/* Marks the files in the open intervals, so that binaries_sweep() keeps them. */
void open_profiles_mark(const struct open_profiles *profiles, uint64_t now);
