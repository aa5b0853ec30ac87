/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The settings that every sink has. A kind with more begins its own structure with these. They
 * never change once they are loaded, so any thread may read them.
 */
#pragma once

#include "base/backoff.h"
#include "schema/schema.h"

/* When a request that failed is sent again. sink.c applies it. */
struct retry_policy {
	struct backoff backoff;
	uint64_t max_attempts; /* of a request that is throttled, or that the server fails on */
	bool after_server_error; /* whether to retry SEND_SERVER_ERROR, or treat it as refused */
};

/* A text that is not set is NULL. */
struct sink_config {
	const struct sink_kind *kind;
	const char *type; /* the kind's name, as it was typed */
	const char *name;
	const char *destination; /* a URL, or a path if the kind is local */
	const char *target; /* the destination with no credentials and no query, for messages */
	const char *tenant, *username; /* these may select different stores behind one URL */
	bool named_by_upload; /* a flag of `pyroprof upload` named this sink */

	pair_list labels; /* these override the profile's own */
	const char *fallback_service; /* for samples that have no service_name */
	bool thread_names, no_trace_ids;

	uint64_t max_samples, max_request_size, max_depth, max_connections, series_per_request;
	struct retry_policy retry;
};

/* The keys type, name and labels. Each kind's table extends this one. */
extern const struct key sink_keys[];

/* Returns settings with @kind's defaults, in @arena. */
struct sink_config *sink_config_new(const struct sink_kind *kind, struct arena *arena);

/* Calls the kind's @finish, once every key has been set, and then sets @config->target. */
int sink_config_finish(struct loading *loading, struct sink_config *config);

/*
 * Returns a checksum of where profiles go, which cursors and upload journals store. Other labels,
 * or another tenant, make another destination.
 */
uint64_t sink_destination_key(const struct sink_config *config);
