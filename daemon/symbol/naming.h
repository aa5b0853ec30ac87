/* SPDX-License-Identifier: Apache-2.0 */
/* Gives a sealed interval its names. It waits for helpers, so it is not for the drain thread. */
#pragma once

#include "symbol/describe.h"

struct naming {
	struct pool *pool; /* no other thread is using it */
	bool with_lines, with_threads;
};

struct profile *name_interval(const struct interval *interval, const struct naming *naming);
