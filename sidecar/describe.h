/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a pod into the facts that Prometheus would discover, and follows its owners. */
#pragma once

#include "api.h"

struct describer {
	struct api *api;
	/*
	 * By uid: the reference to each one's own controller, or null if it has none. For one that
	 * has gone or that we may not read, the time until which we do not ask again.
	 */
	json_t *owners;
	uint64_t retry_at; /* after a failure, no owner is looked up until then */
	uint64_t pause_ns;
	bool told_of_refusal;
};

/* Sets *@complete to false if an owner cannot be looked up until @describer's retry_at. */
json_t *describe_pod(struct describer *describer, const json_t *pod, bool *complete);

/* The uid in its cgroup's path, or NULL if it has none that is fit for a file's name. */
const char *describe_uid(const json_t *pod);
