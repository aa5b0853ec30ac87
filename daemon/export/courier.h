/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The thread that takes one sink through the spool, so that a slow sink delays no other. It does
 * its own reading and sending outside the depot's monitor, and everything else inside it.
 */
#pragma once

#include <jansson.h>

#include "base/thread.h"
#include "export/sink.h"
#include "store/spool.h"

/* What the couriers share. */
struct depot {
	struct monitor monitor;
	struct spool spool;
	char *state_directory;
	uint64_t refused_quota; /* for each sink */
	bool closing; /* also read without the monitor, to end requests */
};

struct courier;

/* The caller is inside the monitor for all of these but courier_free(). */
struct courier *courier_start(struct depot *depot, const char *name);
const char *courier_name(const struct courier *courier);

/* It takes effect between requests, and ends any wait. With a NULL @sink, the courier idles. */
void courier_configure(struct courier *courier, struct config *config,
		       const struct sink_config *sink);

/* Ends a wait, so that the sink is tried once more. */
void courier_hurry(struct courier *courier);

/* Whether it has a backlog that it is not waiting to retry. */
bool courier_is_working(struct courier *courier);

/* NULL for one that idles. */
json_t *courier_status(struct courier *courier);

/* Once the depot is closing. Returns false, and frees nothing, if the thread is stuck. */
bool courier_free(struct courier *courier, uint64_t deadline);
