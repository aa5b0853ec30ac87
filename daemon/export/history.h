/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The sum of every interval so far, for each type but CPU, which is what a scraper expects of a Go
 * program. Any thread.
 */
#pragma once

#include <pthread.h>

#include "pprof/profile.h"

/* What a reader has had already. A zeroed one has had nothing. */
struct history_mark {
	uint64_t epoch;
	size_t older_count; /* how many of the first values are of the older sum */
	VEC(int64_t) values; /* by sample and column */
};

struct history {
	struct history_mark shared_marks[TYPE_COUNT]; /* only for passing to history_read() */

	/* Private. */
	pthread_mutex_t lock;
	/* A sum that grows too large begins again, and is still given until the next one does. */
	struct profile *sums[TYPE_COUNT], *older[TYPE_COUNT];
	uint64_t epochs[TYPE_COUNT];
};

void history_init(struct history *history);
void history_free(struct history *history);

/* Adds an interval. What is in use is replaced, and not added to. */
void history_add(struct history *history, enum profile_type type, const Pprof__Profile *message);

/* What @service, or NULL for all, has had since @mark, which moves on. The caller frees it. */
struct profile *history_read(struct history *history, enum profile_type type, const char *service,
			     struct history_mark *mark);
