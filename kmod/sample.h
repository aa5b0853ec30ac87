/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns an event into a record. Nothing here sleeps, locks, allocates or loops without a bound. */
#ifndef PYROPROF_SAMPLE_H
#define PYROPROF_SAMPLE_H

#include "session.h"

struct pp_event {
	enum pyroprof_record_type type;
	u32 flags; /* PYROPROF_SAMPLE_. With LATE, no user memory is read. */
	struct task_struct *task; /* the current one; or, with OPEN, one that is kept asleep */
	struct pt_regs *regs; /* what the trigger interrupted; NULL for where the task is now */
	u64 time, size, weight, block;
	const struct pp_kernel_stack *kernel; /* NULL unless it was taken before now */
	bool user_gone; /* the user registers are no longer those of the event */
};

/* All of these run on @cpu's own CPU, with interrupts off. */

/*
 * Returns whether an event of @event->size is to be sampled, and sets its weight. Its task need not
 * be running yet. The bar for being sure of a sample is at least 2 to the power @min_bits.
 */
bool pp_sample_choose(struct pp_cpu *cpu, struct pp_event *event, unsigned int min_bits);

/* Returns whether the reader will get it. */
bool pp_sample_take(struct pp_cpu *cpu, const struct pp_event *event);

/* Writes a struct pyroprof_heap_note. Only from a uprobe, which interrupts no other writer. */
void pp_sample_write_heap_note(struct pp_cpu *cpu, enum pyroprof_record_type type, u64 value);

void pp_sample_count_loss(struct pp_cpu *cpu, enum pyroprof_record_type type, u64 weight);

#endif
