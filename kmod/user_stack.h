/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads a task's user stack, on the sample path. The task controls every value that is read, so a
 * value only ever decides where the next bounded read goes.
 */
#ifndef PYROPROF_USER_STACK_H
#define PYROPROF_USER_STACK_H

#include "sampler.h"

/* Which parts of a stack to copy. Its top is its highest address, by the outermost frame. */
struct pp_user_stack {
	unsigned long address;
	u32 size; /* a multiple of 8 */
	unsigned long far_top; /* a top that lies beyond @size, or 0 */
	u32 far_room; /* how many blocks may be copied from below @far_top */
	bool top_unknown; /* no top was found within the configured stack size */
	bool follow_chain;
};

/* The next two take the current task, or a task that the caller keeps asleep. */

/* Returns @task's user-mode registers, or NULL if they are not valid, as in exec or exit. */
struct pt_regs *pp_user_regs(struct task_struct *task);

struct pp_user_stack pp_user_stack_plan(struct pp_capture *capture, struct task_struct *task,
					const struct pp_config *config);

/* The rest read the current task. The next two add to @capture's flags and its swapped pages. */

/* Follows the frame pointers, stores the return addresses in @capture, and returns their number. */
unsigned int pp_user_stack_chain(struct pp_capture *capture);

/* Returns how many bytes were filled: all, unless time ran out. Missing pages read as zeros. */
u32 pp_user_stack_copy(struct pp_capture *capture, const struct pp_user_stack *stack, u8 *to);

/*
 * The far part of a stack lies between the end of the copy and @far_top. It often has few pages in
 * memory, since huge frames are mostly untouched. pp_user_stack_find_far() notes in @capture which
 * blocks to copy. pp_user_stack_copy_far() copies those that are still present, and returns how
 * many bytes it filled.
 */
void pp_user_stack_find_far(struct pp_capture *capture, const struct pp_user_stack *stack);
u32 pp_user_stack_copy_far(struct pp_capture *capture, const struct pp_user_stack *stack, u8 *to);

#endif
