/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where `top` gets a profile of each second: from the daemon, or from a collector of its own. Main
 * thread.
 */
#pragma once

#include "config/config.h"
#include "pprof/pprof.pb-c.h"

struct feed_second {
	const Pprof__Profile *message; /* validated, and with the columns of the feed's type */
	uint64_t samples, lost;
};

typedef void second_handler(void *context, const struct feed_second *second);

struct feed {
	char title[256]; /* says which kind of feed this is, and what it covers */
	char source[16]; /* "" until it is known */
	uint64_t frequency;
	enum profile_type type;
	type_set types; /* those that it can give; 0 until they are known */
	struct error problem; /* why no seconds come; otherwise empty */
	bool ended; /* none will come again */
	int fd; /* readable when there is something to read; may be -1 */

	/* Hands over a second, if one has come. Call it twice a second, even if @fd is quiet. */
	void (*read)(struct feed *feed, second_handler *handler, void *context);
	void (*choose)(struct feed *feed, enum profile_type type);
	void (*close)(struct feed *feed);
};

/* Returns NULL, with errno set, if no daemon takes a connection there. */
struct feed *feed_follow(const char *state_directory, enum profile_type type);

/* Starts sampling @source, whose types it ignores. Borrows @config. Returns NULL on failure. */
struct feed *feed_sample(const struct config *config, const struct source_config *source,
			 enum profile_type type, struct error *error);

/* The types that have a tab: the usual ones, and those of the others that the feed has or shows. */
static inline type_set feed_listed_types(const struct feed *feed)
{
	return (TYPES_SAMPLED & ~(TYPE_BIT(TYPE_EXCEPTIONS) | TYPE_BIT(TYPE_ALLOC))) |
	       TYPE_BIT(feed->type) | (feed->types & ~TYPE_BIT(TYPE_GOROUTINE));
}
