/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One CPU's scratch space for the sample that it is capturing. A record's size must be known before
 * room is reserved in the ring, so its parts are collected here first. Sample path.
 */
#ifndef PYROPROF_CAPTURE_H
#define PYROPROF_CAPTURE_H

#include <uapi/pyroprof.h>

#include "arch/arch.h"
#include "deadline.h"
#include "user_memory.h"

/*
 * How many swapped pages one sample can list: those of a stack copy of the default size, and one
 * for the frame-pointer chain. A later sample reports any others.
 */
#define PP_MAX_SWAPPED 68

#define PP_MAX_FAR_BLOCKS (PYROPROF_MAX_STACK_SIZE / PYROPROF_STACK_BLOCK_SIZE)

struct pp_kernel_stack {
	unsigned int count;
	bool truncated;
	u64 frames[PYROPROF_MAX_KERNEL_FRAMES];
};

struct pp_capture {
	struct pp_deadline deadline;
	struct pp_user_memory memory;
	u32 flags; /* PYROPROF_SAMPLE_ bits */
	bool urgent; /* a walker needed a swapped page, so wake the reader to bring it in */
	struct pp_kernel_stack kernel;
	struct pp_user_state user;
	u64 chain[PYROPROF_MAX_CHAIN_FRAMES]; /* return addresses along the frame pointers */
	u64 swapped[PP_MAX_SWAPPED];
	unsigned int swapped_count;
	u16 far_blocks[PP_MAX_FAR_BLOCKS]; /* each block's distance below the far top, in blocks */
	unsigned int far_count;
};

static inline void pp_capture_begin(struct pp_capture *capture)
{
	capture->deadline = pp_deadline_begin();
	pp_user_memory_begin(&capture->memory);
	capture->flags = 0;
	capture->urgent = false;
	capture->swapped_count = 0;
	capture->far_count = 0;
}

/* Takes the same @task and @regs as pp_arch_kernel_frames(). */
static inline void pp_kernel_stack_take(struct pp_kernel_stack *stack, struct task_struct *task,
					struct pt_regs *regs)
{
	stack->truncated = false;
	stack->count = pp_arch_kernel_frames(task, regs, stack->frames, ARRAY_SIZE(stack->frames),
					     &stack->truncated);
}

#endif
