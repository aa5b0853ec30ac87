/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the current task into a record. Nothing here sleeps, locks, allocates or loops unbounded.
 */
#ifndef PYROPROF_SAMPLE_H
#define PYROPROF_SAMPLE_H

#include "session.h"

/* Runs on @cpu's own CPU, with interrupts off. @regs is what the trigger interrupted. */
void pp_sample_take(struct pp_cpu *cpu, struct pt_regs *regs, u64 time, u64 weight);

#endif
