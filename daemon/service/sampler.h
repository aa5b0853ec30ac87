/* SPDX-License-Identifier: Apache-2.0 */
/* The drain thread: it runs the collector, and hands each interval to the exporter. Any thread. */
#pragma once

#include "collect/collector.h"
#include "export/exporter.h"

struct sampler;

/* Of @target, only the scope counts. Returns NULL on failure. */
struct sampler *sampler_start(struct config *config, const struct source_config *target,
			      struct exporter *exporter, struct error *error);

/* Changes nothing if it fails. A source that is the fallback gets another try at the module. */
int sampler_configure(struct sampler *sampler, struct config *config, struct error *error);

/* What is sampled, and on which CPUs. */
struct source_config sampler_scope(struct sampler *sampler);

/* Hands over the last interval. No other call may be under way. */
void sampler_stop(struct sampler *sampler);

/* As collector_begin_profile() and collector_end_profile(). */
struct open_profile *sampler_begin_profile(struct sampler *sampler, const char *service);
struct interval *sampler_end_profile(struct sampler *sampler, struct open_profile *open_profile);

/* As collector_targets(). */
json_t *sampler_targets(struct sampler *sampler);

/* These never wait. */
const char *sampler_source(const struct sampler *sampler);
type_set sampler_types(const struct sampler *sampler);
uint64_t sampler_frequency(const struct sampler *sampler); /* which a budget may have lowered */
uint64_t sampler_silence_ns(const struct sampler *sampler);
