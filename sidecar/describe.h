/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a pod into the facts that Prometheus would discover, and follows its owners. */
#pragma once

#include "api.h"

struct describer {
	const struct api *api;
	json_t *owners; /* by uid: the reference to each one's own controller, or null */
	bool told_of_refusal;
};

/* Returns NULL if an owner cannot be looked up just now. */
json_t *describe_pod(struct describer *describer, const json_t *pod, struct error *error);

/* The uid in its cgroup's path, or NULL if it has none that is fit for a file's name. */
const char *describe_uid(const json_t *pod);
