/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sends batches to one sink, and decides after each reply whether to go on, wait, split the slice
 * or give it up. The caller does the waiting, and keeps the set of offsets that are done. A sink
 * belongs to one thread: its worker in the daemon, or the main thread in `upload`.
 *
 * Offset N stands for all of a batch's sample N, and an empty batch has offset 0. If each column
 * needs its own request, column C (from 1) before the last has N + C * the number of samples.
 */
#pragma once

#include "sink/kind.h"
#include "store/ranges.h"

/* The final result of one request: delivered or refused. */
struct receipt {
	struct slice slice;
	struct offset_range offsets;
	bool refused;
	struct error reason; /* free of secrets; unless refused, empty or a warning */
};

struct send_step {
	VEC(struct receipt) receipts; /* the caller frees the vector */

	/* Set if the step's first request must be retried. The others may still have receipts. */
	uint64_t wait_ns;
	bool unreachable; /* the retries do not count towards max_attempts */
	bool needs_operator; /* waiting is unlikely to help, as with a wrong token */
	struct error reason;
};

struct sink;

/* Call this once, before the process has threads. */
void sinks_prepare(void);

/* Borrows @config. A request ends early once *@abort is true. */
struct sink *sink_new(const struct sink_config *config, const bool *abort);
void sink_free(struct sink *sink);

/* Checks a sink as far as is possible without sending a request. */
int sink_check(const struct sink_config *config, struct error *error);

/* Also sends an empty request, to test that the server is up and accepts the credentials. */
int sink_probe(const struct sink_config *config, struct error *error);

bool batch_is_done(const struct batch *batch, const range_set *done);

/* Sends the first slices whose offsets are not in @done. The batch must not be done yet. */
struct send_step sink_step(struct sink *sink, const struct batch *batch, const range_set *done);
