/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A destination, and the judgement of what to do with each of its answers: go on, wait, split the
 * part or give up on it. The caller does the waiting. One thread at a time.
 */
#pragma once

#include "export/parcel.h"

enum step_result {
	STEP_DELIVERED,
	STEP_REFUSED, /* for good */
	STEP_WAIT, /* and then try from the same sample */
};

struct step {
	enum step_result result;
	size_t end; /* past the samples that were delivered or refused */
	size_t requests; /* that they took */
	uint64_t wait_ns;
	bool unreachable; /* there is no bound on how often the wait may come */
	bool needs_operator; /* waiting is unlikely to help, as with a wrong token */
	struct error
		reason; /* free of secrets; with STEP_DELIVERED, empty or the server's warning */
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

/* Sends as much of the start of @rest as fits. The next step on its parcel starts where it ends. */
struct step sink_step(struct sink *sink, struct part rest);

/* Its path, or its URL with no credentials and no query. The caller frees it. */
char *sink_target(const struct sink_config *config);
