/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Holds each thread's samples to the CPU time that the scheduler gave it. A timer's ticks can be
 * late, or in step with the work, and then their weights alone would drift. Drain thread.
 */
#pragma once

#include "model/event.h"
#include "process/threads.h"

/*
 * How much of a tick's weight is time in which its CPU stood still, as in a paused VM. Its stack
 * says nothing about that time.
 */
uint64_t clocks_stall(const struct sample *sample, uint64_t period_ns);

/* The weight to give @event's sample. Forget all @clocks when threads may have run unsampled. */
uint64_t clocks_weigh(struct threads *clocks, const struct event *event, uint64_t period_ns);
