/* SPDX-License-Identifier: Apache-2.0 */
/* Gives a sealed interval its names. It waits for helpers, so it is not for the drain thread. */
#pragma once

#include "symbolize/address_lines.h"
#include "target/settings.h"

#define SYMBOLIZE_MANY_STACKS 4096

struct symbolizer {
	struct pool *pool; /* no other thread is using it */
	enum lines_wanted lines;
	bool with_threads;
	bool only_for_pprof; /* so its samples can be packed as they come */
	const text_list *lock_functions; /* the user's patterns, or NULL */
};

struct profile *symbolize_interval(const struct interval *interval,
				   const struct symbolizer *symbolizer);
