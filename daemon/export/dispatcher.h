/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Owns the spool, and a worker thread for each sink that delivers from it, so that a slow sink
 * delays no other. The main thread opens, configures and closes it. Any thread may call the rest.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "pprof/profile.h"

struct dispatcher;

/* Locks the spool, and starts to deliver any backlog. Returns NULL on failure. */
struct dispatcher *dispatcher_open(struct config *config, struct error *error);

/* Starts the threads that dispatcher_configure() will need, which is all that can fail. */
int dispatcher_prepare(struct dispatcher *dispatcher, const struct config *config,
		       struct error *error);

/* A sink keeps its backlog if its URL or its name changes. This never waits for the disk. */
void dispatcher_configure(struct dispatcher *dispatcher, struct config *config);

/* Stores @profile and takes it over. A sink that is up to date sends it without reading the file.
 */
void dispatcher_add(struct dispatcher *dispatcher, struct profile *profile);

/* Sets the keys "spool" and "sinks" of @status. */
void dispatcher_status(struct dispatcher *dispatcher, json_t *status);

/* Waits until each sink has delivered its backlog or failed once, or until @deadline. */
void dispatcher_close(struct dispatcher *dispatcher, uint64_t deadline);
