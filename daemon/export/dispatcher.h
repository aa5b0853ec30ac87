/* SPDX-License-Identifier: Apache-2.0 */
/* The spool and a courier for each sink. Any thread. */
#pragma once

#include <jansson.h>

#include "config/config.h"
#include "pprof/pprof.pb-c.h"

struct dispatcher;

/* Takes the state directory, and starts on any backlog. Returns NULL on failure. */
struct dispatcher *dispatcher_open(struct config *config, struct error *error);

/* Does the part of the next that can fail, and changes nothing. */
int dispatcher_prepare(struct dispatcher *dispatcher, const struct config *config,
		       struct error *error);

/* A sink whose URL or whose name has changed keeps its backlog. This never waits for the disk. */
void dispatcher_configure(struct dispatcher *dispatcher, struct config *config);

void dispatcher_add(struct dispatcher *dispatcher, const Pprof__Profile *message);

/* Sets "spool" and "sinks". */
void dispatcher_status(struct dispatcher *dispatcher, json_t *status);

/* Gives each sink until @deadline to take its backlog, or to fail once. */
void dispatcher_close(struct dispatcher *dispatcher, uint64_t deadline);
