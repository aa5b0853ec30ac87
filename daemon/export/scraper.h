/* SPDX-License-Identifier: Apache-2.0 */
/* Has the sidecar scrape Go services' pprof endpoints, and merges the results. Export thread. */
#pragma once

#include <jansson.h>

#include "aggregate/interval.h"
#include "pprof/profile.h"

struct scraper;

/* The sidecar is not started until there is an endpoint. */
struct scraper *scraper_new(void);
void scraper_free(struct scraper *scraper);

/*
 * Scrapes @interval's endpoints, and waits up to 2 s; late results go into a later interval. Then
 * removes from @interval the stacks that a working endpoint's profile replaces.
 */
void scraper_run(struct scraper *scraper, struct interval *interval);

/* Adds the results of @type, with their targets' labels, to @profile. */
void scraper_add_results(struct scraper *scraper, enum profile_type type, struct profile *profile);

/* Returns each endpoint's URL, type and last error, as a JSON array. */
json_t *scraper_status(const struct scraper *scraper);
