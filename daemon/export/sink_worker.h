/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The thread that takes one sink through the spool, so that a slow sink delays no other. It uses
 * the disk and the network outside the spool's monitor, and does everything else inside it.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "sink/sink.h"
#include "store/spool.h"

/* What the couriers share. */
struct sink_shared {
	struct spool spool;
	bool had_cursors; /* if not, a sink that has none has lost it; set while no courier reads it
			   */
	bool closing; /* inside the monitor; also read without it, to end requests */
};

struct sink_worker;

/* The caller is inside the monitor for all of these but sink_worker_free(). This one may give NULL.
 */
struct sink_worker *sink_worker_start(struct sink_shared *shared);

/* The sink that it was last given; or else the one whose cursor it still has; or NULL. */
const struct sink_config *sink_worker_sink(const struct sink_worker *worker);

/* It takes effect between requests, and ends any wait. With a NULL @sink, the courier idles. */
void sink_worker_configure(struct sink_worker *worker, struct config *config,
			   const struct sink_config *sink);

/* Whether it has taken that up, and has found its place in the spool. */
bool sink_worker_is_configured(const struct sink_worker *worker);

/* Ends a wait, so that the sink is tried once more. */
void sink_worker_hurry(struct sink_worker *worker);

/* Whether it has a backlog that it is not waiting to retry. */
bool sink_worker_is_working(const struct sink_worker *worker);

/* NULL for one that idles. */
json_t *sink_worker_status(const struct sink_worker *worker);

/* Once the depot is closing. Returns false, and frees nothing, if the thread is stuck. */
bool sink_worker_free(struct sink_worker *worker, uint64_t deadline);
