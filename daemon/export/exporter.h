/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The export thread, which symbolizes finished intervals, adds them to the spool, and keeps the
 * daemon's totals. The main thread starts, configures and stops it. Any thread may call the rest.
 */
#pragma once

#include "aggregate/interval.h"
#include "export/dispatcher.h"
#include "export/history.h"
#include "pprof/profile.h"

struct exporter;

struct exporter *exporter_start(struct config *config, struct dispatcher *dispatcher);
void exporter_configure(struct exporter *exporter, struct config *config);

/* Exports the queued intervals, without source lines so that it ends soon, and frees @exporter. */
void exporter_stop(struct exporter *exporter);

bool exporter_is_behind(struct exporter *exporter);

/* Takes ownership of @interval. If the queue is full, the interval is counted and dropped. */
void exporter_submit(struct exporter *exporter, struct interval *interval);

/* Symbolizes @interval on the calling thread, taking turns with the export thread. */
struct profile *exporter_symbolize(struct exporter *exporter, const struct interval *interval,
				   bool with_threads);

/* Likewise, but reads no DWARF, which may take seconds. Only some addresses then have lines. */
struct profile *exporter_symbolize_quickly(struct exporter *exporter,
					   const struct interval *interval);

/* Adds the totals to @status. */
void exporter_status(struct exporter *exporter, json_t *status);

/* Returns the names of the services that have had samples lately, as a JSON array. */
json_t *exporter_services(struct exporter *exporter);

/* The history is updated only while the config has a pull endpoint. */
struct history *exporter_history(struct exporter *exporter);
