// SPDX-License-Identifier: GPL-2.0-only
#include "arch/arch.h"

#include <linux/uaccess.h>
#include <uapi/pyroprof.h>

#include "compat/x86.h"

u32 pp_arch_features(void)
{
	return (PP_HAS_UNWINDER ? PYROPROF_FEATURE_KERNEL_STACKS : 0) |
	       (PP_HAS_SYSCALL_SP ? PYROPROF_FEATURE_SYSCALL_STACKS : 0);
}

unsigned int pp_arch_kernel_frames(struct task_struct *task, struct pt_regs *regs, u64 *frames,
				   unsigned int max, bool *truncated)
{
	struct unwind_state state;
	unsigned int count = 0;

	/* The unwinder starts at the caller of the interrupted function. */
	if (regs)
		frames[count++] = regs->ip;
	for (unwind_start(&state, task, regs, NULL); !unwind_done(&state);
	     unwind_next_frame(&state)) {
		unsigned long address = unwind_get_return_address(&state);

		if (!address)
			break;
		if (count == max) {
			*truncated = true;
			break;
		}
		frames[count++] = address;
	}
	/* The unwinder also reports an error after a guess, even if it then reaches user mode. */
	if (unwind_error(&state) && !pp_compat_unwound_to_user(task, &state))
		*truncated = true;
	return count;
}

void pp_arch_user_state(struct task_struct *task, struct pt_regs *interrupted, struct pt_regs *regs,
			struct pp_user_state *user)
{
	const u64 by_number[PP_ARCH_REGISTERS] = {
		regs->ax,  regs->dx,  regs->cx,	 regs->bx,  regs->si,  regs->di,
		regs->bp,  regs->sp,  regs->r8,	 regs->r9,  regs->r10, regs->r11,
		regs->r12, regs->r13, regs->r14, regs->r15, regs->ip,
	};

	memcpy(user->registers, by_number, sizeof(by_number));
	user->valid = GENMASK_ULL(PP_ARCH_REGISTERS - 1, 0);
	user->is_32bit = !user_64bit_mode(regs);
	pp_compat_fix_up_user_state(task, interrupted, regs, user);
}

unsigned long pp_arch_thread_pointer(struct task_struct *task)
{
	return pp_compat_fs_base(task);
}

unsigned long pp_arch_argument(struct pt_regs *regs, unsigned int number)
{
	return number == 0 ? regs->di : number == 1 ? regs->si : regs->dx;
}

bool pp_arch_read_user(void *to, unsigned long from, unsigned long size)
{
	return !copy_from_user_nmi(to, (const void __user *)from, size);
}
