/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A destination, and the judgement of what to do with each of its answers: go on, wait, split the
 * part or give up on it. The caller does the waiting, and remembers what is done. One thread at a
 * time.
 *
 * What is done is a set of places. Place N stands for all of a parcel's sample N, and a parcel with
 * none has place 0. Where each column takes a request, those before the last have places past the
 * samples' own: the first column's sample N is N plus the number of samples, and so on.
 */
#pragma once

#include "sink/kind.h"
#include "store/ranges.h"

/* A request that got a final answer. */
struct receipt {
	struct slice slice;
	struct offset_range offsets;
	bool refused;
	struct error reason; /* free of secrets; unless refused, empty or a warning */
};

struct send_step {
	VEC(struct receipt) receipts; /* the caller frees them */

	/* If the first request is to be repeated. Those beside it may have receipts all the same.
	 */
	uint64_t wait_ns;
	bool unreachable; /* there is no bound on how often the wait may come */
	bool needs_operator; /* waiting is unlikely to help, as with a wrong token */
	struct error reason;
};

struct sink;

/* Once for the process, before it has threads. */
void sinks_prepare(void);

/* Borrows @config. A request ends early once *@abort is true. */
struct sink *sink_new(const struct sink_config *config, const bool *abort);
void sink_free(struct sink *sink);

/* Finds what is wrong with a sink that can be found with no request. */
int sink_check(const struct sink_config *config, struct error *error);

/* Also sends an empty request, to find whether the server is there and lets us in. */
int sink_probe(const struct sink_config *config, struct error *error);

bool batch_is_done(const struct batch *batch, const range_set *done);

/* Sends the first of what is not @done, as much as fits. There must be some. */
struct send_step sink_step(struct sink *sink, const struct batch *batch, const range_set *done);
