/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps a directory in step with a node's pods: a file of facts for each, replaced whole. */
#pragma once

#include "api.h"

struct owner_cache {
	struct api *api;
	/*
	 * By uid: the reference to each one's own controller, or null if it has none. For one that
	 * has gone or that we may not read, the time until which we do not ask again.
	 */
	json_t *by_uid;
	uint64_t retry_at; /* after a failure, no owner is looked up until then */
	uint64_t pause_ns;
	bool warned_of_refusal;
};

struct pods {
	struct owner_cache owners;
	const char *directory;
	const char *selector; /* escaped for a query */
	char *version; /* the resource version that the directory has reached, escaped likewise */
	json_t *incomplete; /* by uid: the pods whose owners have yet to be looked up */
	bool watch_is_brief; /* it ends in time to look those up */
};

/* Nothing is removed unless the whole list has come. */
int pods_list(struct pods *pods, struct error *error);

/* Follows changes for some minutes. After a failure other than HTTP 429, list again. */
int pods_watch(struct pods *pods, struct error *error);

/* Sets *@complete to false if an owner cannot be looked up until @owners's retry_at. */
json_t *pod_labels(struct owner_cache *owners, const json_t *pod, bool *complete);

/* The uid in its cgroup's path, or NULL if it has none that is fit for a file's name. */
const char *pod_uid(const json_t *pod);
