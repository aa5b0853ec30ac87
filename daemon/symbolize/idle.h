/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tells a thread that waits for work from one that waits in the middle of its work. Idle threads
 * get hidden, so a wait is idle only if its stack shows that. Only for the thread that symbolizes.
 */
#pragma once

#include "aggregate/interval.h"
#include "pprof/profile.h"

struct idle_finder;

/* Borrows its arguments. @location_ids are in @profile. @patterns are the user's, or NULL. */
struct idle_finder *idle_finder_new(const struct interval *interval, struct profile *profile,
				    const uint64_t *location_ids, const text_list *patterns);
void idle_finder_free(struct idle_finder *finder);

/* Whether a stack of the wall interval is idle. @cause is its label of that name. */
bool idle_finder_test(struct idle_finder *finder, const struct stack *stack, const char *cause);
