/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The drain thread, which runs the collector and hands each interval to the exporter. The main
 * thread starts, configures and stops it. Any thread may make the other calls.
 */
#pragma once

#include "collect/collector.h"
#include "export/exporter.h"
#include "service/cost.h"

struct sampler;

struct sampler_state {
	const char *source; /* "module" or "perf" */
	type_set types;
	uint64_t frequency; /* the governor may have lowered it from the config's */
	uint64_t silence_ns; /* since the drain thread last went round its loop */
};

typedef void drain_function(struct collector *collector, void *argument);

/* @sampling is config_sampling(@config), with a scope. Returns NULL on failure. */
struct sampler *sampler_start(struct config *config, const struct source_config *sampling,
			      struct exporter *exporter, struct error *error);

/* A failure changes nothing. If perf is in use as the fallback, the module is tried again. */
int sampler_configure(struct sampler *sampler, struct config *config,
		      const struct source_config *sampling, struct error *error);

/* Submits the last interval, and frees @sampler. No other call may be under way. */
void sampler_stop(struct sampler *sampler);

/* Runs @function on the drain thread, which alone may use the collector, and waits for it. */
void sampler_call(struct sampler *sampler, drain_function *function, void *argument);

/* Never waits for the drain thread. */
struct sampler_state sampler_state(const struct sampler *sampler);

/* Why perf stands in for the module, or empty text. Never waits for the drain thread. */
struct error sampler_fallback(struct sampler *sampler);

/* The cost so far, with the rates of the last interval. Never waits for the drain thread. */
json_t *sampler_cost(struct sampler *sampler);
