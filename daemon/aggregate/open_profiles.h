/* SPDX-License-Identifier: Apache-2.0 */
/* The intervals that are being filled, and the source's losses during each. Drain thread. */
#pragma once

#include "aggregate/interval.h"

#define OPEN_PROFILES_MAX_MIB \
	64 /* for all but the first together; past it, the largest is emptied */

struct open_profile {
	struct interval *interval; /* NULL between an end and a beginning */
	uint64_t began_at;
	size_t size; /* roughly, in bytes; any thread may load this atomically */
	bool overflowed; /* it was emptied, and takes no more; likewise */

	/* Private. */
	char *service; /* or NULL, for all */
	struct losses losses[TYPE_COUNT]; /* the totals when it began */
};

struct open_profiles {
	VEC(struct open_profile *)
	all; /* the first is always there, and alone has types other than CPU */

	/* Private. */
	size_t size;
	struct source *source;
	struct losses
		earlier_losses[TYPE_COUNT]; /* of the sources that were replaced, and our own */
};

void open_profiles_init(struct open_profiles *profiles, struct source *source);
void open_profiles_free(struct open_profiles *profiles);

/* The source until now has stopped, and is still open. */
void open_profiles_switch(struct open_profiles *profiles, struct source *source);

/* One that is open has begun, and must have ended before it is closed. */
struct open_profile *open_profiles_open(struct open_profiles *profiles, const char *service);
void open_profiles_close(struct open_profiles *profiles, struct open_profile *open_profile);

/* As of its last end, if it had one. */
void open_profiles_begin(struct open_profiles *profiles, struct open_profile *open_profile);

/* Seals its intervals as of @time, or now for 0, and hands them over; NULL if it overflowed. */
struct interval *open_profiles_end(struct open_profiles *profiles,
				   struct open_profile *open_profile, uint64_t time,
				   const packed_pairs *lost_labels);

/* Counts a sample in each tap that wants it. */
void open_profiles_add(struct open_profiles *profiles, enum profile_type type,
		       const struct trace *trace, struct amount amount, enum walk_end end,
		       bool overflowed);

/* Counts a sample that the source gave, but that cannot be kept, among the losses. */
void open_profiles_lose(struct open_profiles *profiles, enum profile_type type,
			enum loss_cause cause, uint64_t weight);

/* Keeps binaries_sweep() from what they refer to. */
void open_profiles_mark(const struct open_profiles *profiles, uint64_t now);
