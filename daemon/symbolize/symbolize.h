/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a sealed interval into a profile. It waits for helpers, so never on the drain thread. */
#pragma once

#include "symbolize/address_lines.h"

struct symbolizer {
	struct pool *pool; /* no other thread may be using it */
	enum lines_wanted lines;
	bool with_threads;
	const text_list *lock_functions, *idle_functions; /* the user's patterns, or NULL */
	bool without_idle; /* a wall profile leaves out the samples with idle=true */
};

struct profile *symbolize_interval(const struct interval *interval,
				   const struct symbolizer *symbolizer);
