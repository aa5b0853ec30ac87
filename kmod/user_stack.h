/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads the current task's user stack, on the sample path. Everything that it reads is under the
 * task's control: it decides only where the next bounded read goes.
 */
#ifndef PYROPROF_USER_STACK_H
#define PYROPROF_USER_STACK_H

#include "sampler.h"

/* What to copy. */
struct pp_user_stack {
	unsigned long address;
	u32 size; /* a multiple of 8 */
	unsigned long far_top; /* a top that @size does not reach, or 0 */
	u32 far_room; /* how many blocks may be copied from below it */
	bool top_unknown; /* no top was found within reach */
	bool follow_chain;
};

/* These two take the current task, or one that is kept asleep. */

/* The registers that the task left in user mode, or NULL if they or its memory mean nothing. */
struct pt_regs *pp_user_regs(struct task_struct *task);

struct pp_user_stack pp_user_stack_plan(struct pp_capture *capture, struct task_struct *task,
					const struct pp_config *config);

/* These two add to @capture's flags and to its swapped pages. */

/* Stores the return addresses along the frame pointers in @capture, and returns their number. */
unsigned int pp_user_stack_chain(struct pp_capture *capture);

/* Returns how many bytes it filled, which is all unless time ran out. Absent ones are zeros. */
u32 pp_user_stack_copy(struct pp_capture *capture, const struct pp_user_stack *stack, u8 *to);

/*
 * Huge frames are mostly untouched, so the part of the stack that lies beyond the copy often has
 * few pages. The first notes in @capture which blocks to copy, and the second copies those that
 * are still there, and returns how many bytes it filled.
 */
void pp_user_stack_find_far(struct pp_capture *capture, const struct pp_user_stack *stack);
u32 pp_user_stack_copy_far(struct pp_capture *capture, const struct pp_user_stack *stack, u8 *to);

#endif
