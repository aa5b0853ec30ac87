/* SPDX-License-Identifier: GPL-2.0-only */
/* A perf event on one CPU, for the triggers that are built on perf. Process context. */
#ifndef PYROPROF_COUNTER_H
#define PYROPROF_COUNTER_H

#include <linux/perf_event.h>

#include "sampler.h"

struct pp_counter {
	struct pp_cpu *cpu; /* set by the owner before the first open */
	struct perf_event *event; /* NULL while closed */
};

/* Starts a pinned event on CPU @number. @handler finds @counter in overflow_handler_context. */
int pp_counter_open(struct pp_counter *counter, unsigned int number, u32 type, u64 config,
		    u64 period, perf_overflow_handler_t handler);

/* Does nothing to a counter that is already closed. */
void pp_counter_close(struct pp_counter *counter);

#endif
