/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The running sum of all intervals, for each type but CPU, which is what a scraper expects from a
 * Go program. The export thread adds to it, and a pull worker reads it.
 */
#pragma once

#include <pthread.h>

#include "pprof/profile.h"

/* The values that a reader has already been sent. A zeroed mark is at the start. */
struct history_mark {
	uint64_t epoch;
	size_t older_count; /* how many of the first values are of the older sum */
	VEC(int64_t) values; /* by sample and column */
};

struct history {
	struct history_mark shared_marks[TYPE_COUNT]; /* those of the delta routes */

	/* Private. */
	pthread_mutex_t lock;
	/* A sum that grows too large replaces @older, and a new sum begins a new epoch. */
	struct profile *sums[TYPE_COUNT], *older[TYPE_COUNT];
	uint64_t epochs[TYPE_COUNT];
};

void history_init(struct history *history);
void history_free(struct history *history);

/* Adds an interval. Gauges, such as memory in use, are replaced and not added to. */
void history_add(struct history *history, enum profile_type type, const Pprof__Profile *message);

/* Returns the change since @mark for @service, or for all if NULL, and advances @mark. */
struct profile *history_read(struct history *history, enum profile_type type, const char *service,
			     struct history_mark *mark);
