/* SPDX-License-Identifier: Apache-2.0 */
/* Finds a Go service's pprof endpoints, from the config, rules or annotations. Any thread. */
#pragma once

#include "target/relabel_result.h"

/* Fails if an endpoint from the config is incomplete or malformed. */
int endpoint_check(const struct endpoint *endpoint, struct error *error);

/* Adds a URL for each of the endpoint's types that is not in @but, keyed by the type's name. */
void endpoint_urls(const struct endpoint *endpoint, type_set but, packed_pairs *urls);

/*
 * Sets the URLs in @relabeled, whose types are set, from a target's @meta after the rules. A scrape
 * may fail, so it never stops a type from being sampled. Sampled CPU replaces scraped CPU. A scrape
 * of waits that succeeds replaces sampled waits. Heap probes see only what Go's own heap profile
 * does not, so both count.
 */
void endpoints_find(const struct targeting *settings, pair_list *meta,
		    struct relabel_result *relabeled);

/* Whether @endpoint's CPU profile is that of the local processes of @service. */
bool endpoint_has_cpu_of(const struct targeting *settings, const struct endpoint *endpoint,
			 const char *service);
