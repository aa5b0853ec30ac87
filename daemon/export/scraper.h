/* SPDX-License-Identifier: Apache-2.0 */
/* Has the sidecar scrape Go services, and takes what they gave. Export thread. */
#pragma once

#include <jansson.h>

#include "aggregate/interval.h"
#include "pprof/profile.h"

struct scraper;

/* It starts nothing until there is an endpoint. */
struct scraper *scraper_new(void);
void scraper_free(struct scraper *scraper);

/*
 * Asks @interval's endpoints, and waits a moment. What comes later goes into a later interval. Then
 * it takes out of @interval the stacks that a working endpoint's profile replaces.
 */
void scraper_run(struct scraper *scraper, struct interval *interval);

/* Adds the results of @type, with their targets' labels, to @profile. */
void scraper_add_results(struct scraper *scraper, enum profile_type type, struct profile *profile);

/* Each endpoint's URL and last error. */
json_t *scraper_status(const struct scraper *scraper);
