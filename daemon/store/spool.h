/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The finished intervals, and what sinks have refused of them, under one quota. What the disk will
 * not take waits in memory, within a bound, and is delivered from there.
 *
 * The monitor is never held while the disk is used, so a disk that stalls holds up only those who
 * write to it.
 */
#pragma once

#include "base/thread.h"
#include "pprof/pprof.h"
#include "store/store.h"

/* A sink, as far as the spool cares. Inside the monitor. */
struct consumer {
	const char *name;
	uint64_t sequence; /* of the first interval that it needs */
	uint64_t dropped; /* intervals, or refused parts of them, that it will never have */
};

struct unwritten {
	struct stored file;
	byte_vec packed;
	bool oversized; /* it is over the whole quota */
};

struct spool {
	struct monitor monitor;
	char *refused_path; /* has a directory for each sink */

	/* Inside the monitor. */
	uint64_t quota, keep_ns;
	VEC(struct consumer *) consumers;
	uint64_t writing_since; /* or 0 */

	/* Changed under both locks, so either will do for reading. */
	struct store store;
	VEC(struct unwritten) unwritten; /* in order */
	struct error problem; /* why they are */
	uint64_t refused_size;

	/* Private. */
	pthread_mutex_t disk; /* for the rest; taken before the monitor */
	VEC(struct store) refused;
	size_t unwritten_size;
	uint64_t unlogged_losses, logged_at; /* of losses */
	struct error loss; /* the cause of the last */
};

/* An interval, as a copy that can be read with no lock. */
struct spooled {
	uint64_t sequence;
	char *path; /* or NULL, if it is in @packed */
	byte_vec packed;
};

/* These use the disk, and are called outside the monitor. */
int spool_open(struct spool *spool, const char *state_directory, struct error *error);
void spool_close(struct spool *spool);
void spool_add(struct spool *spool, const Pprof__Profile *message);

/* Keeps a profile that the sink @name has refused. */
int spool_set_aside(struct spool *spool, const char *name, const Pprof__Profile *message,
		    struct error *error);

/* The same for each interval before @sequence, which stays in the spool too. Returns how many. */
size_t spool_set_all_aside(struct spool *spool, const char *name, uint64_t sequence);

/* The rest are called inside it. */

/* How many intervals there are from @sequence on. */
size_t spool_backlog(const struct spool *spool, uint64_t sequence);

/* The first of those, of which there must be one. */
struct spooled spool_get(const struct spool *spool, uint64_t sequence);
void spooled_free(struct spooled *spooled);

void spool_leave(struct spool *spool, const struct consumer *consumer);
