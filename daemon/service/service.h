/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The parts of the running daemon, which lifecycle.c starts, reloads and stops on the main thread.
 * Any thread may ask for the config and the status.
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

	pthread_mutex_t lock; /* guards the rest */
	struct config *config;
	char *cpus_left_out; /* or NULL */
	uint64_t reloads, failed_reloads;
	struct error reload_error; /* empty once a reload has worked */
};

/* Returns a reference to the current config, which the caller releases. */
struct config *service_config(struct service *service);

/* Returns what `pyroprof status --json` prints. */
json_t *service_status(struct service *service);
