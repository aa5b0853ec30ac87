/* SPDX-License-Identifier: Apache-2.0 */
/* Where a Go service gives its own profiles: by config, rules or annotations. Any thread. */
#pragma once

#include "target/settings.h"

/* Refuses one from the config that is incomplete. */
int endpoint_check(const struct endpoint *endpoint, struct error *error);

/* Adds a URL for each of its types, by the type's name. */
void endpoint_urls(const struct endpoint *endpoint, packed_pairs *urls);

/*
 * Adds the URLs that a target's @facts give, after the rules. Returns the types that it gets from
 * them, or from an endpoint of its service in the config, and so must not be sampled for.
 */
type_set endpoints_find(const struct targeting *settings, const pair_list *facts,
			packed_pairs *urls);
