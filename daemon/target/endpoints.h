/* SPDX-License-Identifier: Apache-2.0 */
/* Where a Go service gives its own profiles: by config, rules or annotations. Any thread. */
#pragma once

#include "target/relabel_result.h"

/* Refuses one from the config that is incomplete. */
int endpoint_check(const struct endpoint *endpoint, struct error *error);

/* Adds a URL for each of its types that is not in @but, by the type's name. */
void endpoint_urls(const struct endpoint *endpoint, type_set but, packed_pairs *urls);

/*
 * Gives @relabeled, which has its types, the URLs that a target's @meta give after the rules. No
 * endpoint stops a type from being sampled, since it may fail. Sampled CPU has all that a scrape
 * would give, and takes its place. Sampled waits give way to a scrape that succeeds. The probes of
 * a heap see only what Go's own profile does not, so both count.
 */
void endpoints_find(const struct targeting *settings, pair_list *meta,
		    struct relabel_result *relabeled);

/* Whether @endpoint's CPU profile is that of the local processes of @service. */
bool endpoint_has_cpu_of(const struct targeting *settings, const struct endpoint *endpoint,
			 const char *service);
