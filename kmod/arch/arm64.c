// SPDX-License-Identifier: GPL-2.0-only
#include "arch/arch.h"

#include <linux/uaccess.h>
#include <uapi/pyroprof.h>

#include "compat/arm64.h"

#define REGISTER_PC 32

u32 pp_arch_features(void)
{
	return (PP_HAS_UNWINDER ? PYROPROF_FEATURE_KERNEL_STACKS : 0) |
	       PYROPROF_FEATURE_SYSCALL_STACKS;
}

/*
 * No exported unwinder starts from registers. This one starts here, and passes through the
 * interrupt's entry, whose frame record holds the interrupted address.
 */
unsigned int pp_arch_kernel_frames(struct pt_regs *regs, u64 *frames, unsigned int max, bool *cut)
{
	unsigned int count = pp_compat_stack_trace((unsigned long *)frames, max), ours = 0;

	while (ours < count && frames[ours] != regs->pc)
		ours++;
	*cut = count == max || ours == count;
	if (ours == count) {
		frames[0] = regs->pc;
		return 1;
	}
	memmove(frames, frames + ours, (count - ours) * sizeof(*frames));
	return count - ours;
}

/* 32-bit code has no standard frame record, so it gives only its leaf. */
void pp_arch_user_state(struct pt_regs *interrupted, struct pt_regs *regs,
			struct pp_user_state *user)
{
	*user = (struct pp_user_state){ .valid = BIT_ULL(REGISTER_PC) };
	user->registers[REGISTER_PC] = regs->pc;
	user->is_32bit = compat_user_mode(regs);
	if (user->is_32bit)
		return;
	memcpy(user->registers, regs->regs, sizeof(regs->regs));
	user->registers[PP_ARCH_SP] = regs->sp;
	user->valid = GENMASK_ULL(PP_ARCH_REGISTERS - 1, 0);
}

/* In a vCPU's thread it may be the guest's, which costs only a blind copy. */
unsigned long pp_arch_thread_pointer(void)
{
	return read_sysreg(tpidr_el0);
}

/* Every wrapper of the raw copy checks the destination, which for a ring once took a lock. */
bool pp_arch_read_user(void *to, unsigned long from, unsigned long size)
{
	unsigned long left;

	if (from > TASK_SIZE_64 || size > TASK_SIZE_64 - from)
		return false;
	pagefault_disable();
	left = raw_copy_from_user(to, (const void __user *)from, size);
	pagefault_enable();
	return !left;
}
