/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Corrects each thread's sample weights to the CPU time that the scheduler accounts to it. Timer
 * ticks can be late, or in step with the work, so their weights alone would drift. Drain thread.
 */
#pragma once

#include "model/event.h"
#include "process/threads.h"

/*
 * Returns how much of a sample's weight is time in which its CPU was stalled, as in a paused VM.
 * The sample's stack says nothing about that time.
 */
uint64_t clocks_stall(const struct sample *sample, uint64_t period_ns);

/* Returns the sample's corrected weight. Empty @clocks if threads may have run unsampled. */
uint64_t clocks_weigh(struct threads *clocks, const struct event *event, uint64_t period_ns,
		      bool by_cycles);
