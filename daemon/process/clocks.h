/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Holds each thread's samples to the CPU time that the scheduler gave it. A timer's ticks can be
 * late, or in step with the work, and then their weights alone would drift. Drain thread.
 */
#pragma once

#include "base/table.h"
#include "source/event.h"

struct clocks {
	struct table by_tid;
};

/* The weight to give @event's sample. */
uint64_t clocks_weigh(struct clocks *clocks, const struct event *event, uint64_t period_ns);

void clocks_forget(struct clocks *clocks, uint32_t tid);

/* For when threads may have run unsampled. It also frees. */
void clocks_forget_all(struct clocks *clocks);
