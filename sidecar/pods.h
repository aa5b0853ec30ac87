/* SPDX-License-Identifier: Apache-2.0 */
/* Keeps a directory in step with a node's pods, with a file of meta labels for each. Sidecar. */
#pragma once

#include "api.h"

struct owner_cache {
	struct api *api;
	/*
	 * For each workload, the reference to its own controller, or null if it has none. For a
	 * workload that is gone or that we may not read, the time at which to ask again.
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
	bool watch_is_brief; /* the watch ends in time to retry those look-ups */
};

/* Lists all pods. No file is removed unless the whole list has arrived. */
int pods_list(struct pods *pods, struct error *error);

/* Follows changes for some minutes. After a failure other than HTTP 429, list again. */
int pods_watch(struct pods *pods, struct error *error);

/* The meta labels of @pod. *@complete is false if an owner's look-up has to be retried. */
json_t *pod_labels(struct owner_cache *owners, const json_t *pod, bool *complete);

/* The uid in the pod's cgroup path, or NULL if it has none that is safe as a file's name. */
const char *pod_uid(const json_t *pod);
