/* SPDX-License-Identifier: Apache-2.0 */
/* Chooses the Go endpoints to scrape in an interval, and whose labels each gets. Drain thread. */
#pragma once

#include "aggregate/interval.h"
#include "target/targets.h"

/* Adds each endpoint to @interval once. */
void scrape_list_fill(struct targets *targets, struct interval *interval);
