/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The settings that every sink has. A kind of sink that has more puts this first in a structure of
 * its own. They never change once they are loaded, so any thread may read them.
 */
#pragma once

#include "base/backoff.h"
#include "schema/schema.h"

/* When a request that failed is sent again. sink.c applies it. */
struct retry_policy {
	struct backoff backoff;
	uint64_t max_attempts; /* of a request that is throttled, or that the server fails on */
	bool after_server_error; /* if not, such a request counts as refused */
};

/* A text that is not set is NULL. */
struct sink_config {
	const struct sink_kind *kind;
	const char *type; /* the kind's name, as it was typed */
	const char *name;
	const char *destination; /* a URL, or a path if the kind is local */
	const char *target; /* the destination with no credentials and no query, for messages */
	const char *tenant, *username; /* one URL may lead to several stores, by these */
	bool named_by_upload; /* in a flag of `pyroprof upload` */

	pair_list labels; /* over the profile's own */
	const char *fallback_service; /* for samples that have no service_name */
	bool thread_names, no_trace_ids;

	uint64_t max_samples, max_request_size, max_depth, max_connections;
	struct retry_policy retry;
};

/* The keys type, name and labels. Each kind's table extends this one. */
extern const struct key sink_keys[];

/* Returns settings with @kind's defaults, in @arena. */
struct sink_config *sink_config_new(const struct sink_kind *kind, struct arena *arena);

/* Calls the kind's @finish, once every key has been set, and then sets @config->target. */
int sink_config_finish(struct loading *loading, struct sink_config *config);

/*
 * A checksum of where profiles go, which cursors and upload journals store. The same profiles under
 * other labels, or for another tenant, count as going elsewhere.
 */
uint64_t sink_destination_key(const struct sink_config *config);
