/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The spool: finished intervals, and the profiles that sinks refused, on disk under one quota. An
 * interval that cannot be written waits in bounded memory, and is delivered from there. The export
 * thread adds to it, and the sink workers read it.
 *
 * The monitor is never held during disk I/O, so a stalled disk blocks only those who write.
 */
#pragma once

#include "base/thread.h"
#include "pprof/pprof.h"
#include "store/store.h"

/* One sink's position in the spool. The spool's monitor guards it. */
struct consumer {
	const char *name;
	uint64_t sequence; /* of the first interval that it needs */
	uint64_t dropped; /* intervals, or refused slices, that the sink will never get */
};

struct unwritten {
	struct stored file;
	byte_vec zipped;
	size_t size; /* before compression */
	bool oversized; /* larger than the whole quota */
};

struct spool {
	struct monitor monitor;
	char *refused_path; /* has a directory for each sink */

	/* Guarded by the monitor. */
	uint64_t quota, keep_ns;
	VEC(struct consumer *) consumers;
	uint64_t writing_since; /* when the current write began, or 0 */

	/* Changed under both the monitor and @disk, so either is enough for reading. */
	struct store store;
	VEC(struct unwritten) unwritten; /* in order */
	struct error problem; /* why those are not on disk */
	uint64_t refused_size;

	/* Private. */
	pthread_mutex_t disk; /* guards what follows; taken before the monitor */
	VEC(struct store) refused;
	size_t unwritten_size;
	uint64_t unlogged_losses, logged_at; /* losses since the last warning, and its time */
	struct error loss; /* the cause of the latest loss */
};

/* A copy of an interval's path or bytes, which can be used with no lock. */
struct spooled {
	uint64_t sequence;
	char *path; /* or NULL, if it is in @zipped */
	byte_vec zipped;
	size_t size; /* before compression */
};

/* The next five use the disk, so the caller must not hold the monitor. */
int spool_open(struct spool *spool, const char *state_directory, struct error *error);
void spool_close(struct spool *spool);

/* @file is from store_next_file() on the spool's store, which needs the monitor. */
void spool_add(struct spool *spool, struct stored file, const struct compact_profile *profile);

/* Keeps a profile that the sink @name has refused. */
int spool_set_aside(struct spool *spool, const char *name, const struct compact_profile *profile,
		    enum profile_type type, struct error *error);

/* Likewise for each interval before @sequence, which also stays in the spool. Returns how many. */
size_t spool_set_all_aside(struct spool *spool, const char *name, uint64_t sequence);

/* The rest need the monitor. This returns the number of intervals from @sequence on. */

size_t spool_backlog(const struct spool *spool, uint64_t sequence);

/* Returns the first interval from @sequence on. There must be one. */
struct spooled spool_get(const struct spool *spool, uint64_t sequence);
void spooled_free(struct spooled *spooled);

void spool_leave(struct spool *spool, const struct consumer *consumer);
