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

/* When the module is loaded and unloaded. */
int pp_counters_init(void);
void pp_counters_uninit(void);

/*
 * Opening or closing most events flips a static key, which takes the CPU hotplug lock. So a hotplug
 * callback can neither do that nor wait for it, and queues @work to do it.
 */
void pp_counters_queue(struct work_struct *work);

/* Starts a pinned event on CPU @number. @handler finds @counter in overflow_handler_context. */
int pp_counter_open(struct pp_counter *counter, unsigned int number, struct perf_event_attr *attr,
		    perf_overflow_handler_t handler);

/* The same, for a software event. */
int pp_counter_open_software(struct pp_counter *counter, unsigned int number, u64 config,
			     u64 period, perf_overflow_handler_t handler);

/* Does nothing to a counter that is already closed. */
void pp_counter_close(struct pp_counter *counter);

#endif
