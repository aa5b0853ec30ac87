/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The running service and its threads. The main thread starts, reloads and stops it. Any thread may
 * ask for its config and its status.
 */
#pragma once

#include <pthread.h>

#include "service/sampler.h"
#include "source/affinity.h"

struct service {
	struct dispatcher *dispatcher;
	struct exporter *exporter;
	struct sampler *sampler;
	struct listener *listener; /* or NULL */
	struct affinity affinity;
	uint64_t started_at;

	pthread_mutex_t lock; /* for the rest */
	struct config *config;
	char *cpus_left_out; /* or NULL */
	uint64_t reloads, failed_reloads;
	struct error reload_error; /* empty once a reload has worked */
};

/* The caller releases it. */
struct config *service_config(struct service *service);

/* What `status --json` prints. */
json_t *service_status(struct service *service);
