/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The export thread: it names sealed intervals, spools them, and keeps the service's totals. Any
 * thread may call these.
 */
#pragma once

#include "aggregate/interval.h"
#include "export/dispatcher.h"
#include "export/history.h"
#include "pprof/profile.h"

struct exporter;

struct exporter *exporter_start(struct config *config, struct dispatcher *dispatcher);
void exporter_configure(struct exporter *exporter, struct config *config);

/* Finishes the intervals that it has, with no source lines, so that it ends soon. */
void exporter_stop(struct exporter *exporter);

bool exporter_is_behind(struct exporter *exporter);

/* Takes @interval. If too many are waiting, it is counted and dropped. */
void exporter_submit(struct exporter *exporter, struct interval *interval);

/* Names an interval for the caller, taking turns with the export thread. */
struct profile *exporter_symbolize(struct exporter *exporter, const struct interval *interval,
				   bool with_threads);

/* Adds the totals to @status. */
void exporter_status(struct exporter *exporter, json_t *status);

/* The services that have had samples lately, as an array of strings. */
json_t *exporter_services(struct exporter *exporter);

/* It is kept while the config has a pull endpoint. */
struct history *exporter_history(struct exporter *exporter);
