/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The thread that delivers the spool's intervals to one sink, and keeps its cursor. The caller
 * holds the spool's monitor, except for sink_worker_free().
 */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "sink/batch.h"
#include "store/spool.h"

/* What the workers share. The spool's monitor also guards the other fields. */
struct delivery {
	struct spool spool;
	bool had_cursors; /* if false, a sink with no cursor has lost it, and is not new */
	bool closing; /* also read atomically outside the monitor, to abort requests */
};

struct sink_worker;

/* The worker idles until it is given a sink. Returns NULL if no thread can be had. */
struct sink_worker *sink_worker_start(struct delivery *delivery);

/* Takes effect between requests. With a NULL @sink, the worker idles. */
void sink_worker_configure(struct sink_worker *worker, struct config *config,
			   const struct sink_config *sink);
bool sink_worker_is_configured(const struct sink_worker *worker);

/* The worker's sink; or one that was removed, whose cursor it may still have open; or NULL. */
const struct sink_config *sink_worker_last_sink(const struct sink_worker *worker);

/* A sink that is failing, or a whole interval behind, does not take @batch, and reads its file. */
void sink_worker_offer(struct sink_worker *worker, uint64_t sequence, struct batch *batch);

void sink_worker_retry_now(struct sink_worker *worker);

/* Whether it has something to do before its next retry. */
bool sink_worker_is_working(const struct sink_worker *worker);

/* Returns NULL for a worker that idles. */
json_t *sink_worker_status(const struct sink_worker *worker);

/* For after @closing is set. Returns false, and frees nothing, if it still runs at @deadline. */
bool sink_worker_free(struct sink_worker *worker, uint64_t deadline);
