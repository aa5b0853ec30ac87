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

/* No exported unwinder accepts another task, but a sleeping task has only plain frame records. */
static unsigned int sleeping_frames(struct task_struct *task, u64 *frames, unsigned int max,
				    bool *truncated)
{
	unsigned long low = (unsigned long)task_stack_page(task), fp = thread_saved_fp(task);
	const unsigned long last = low + THREAD_SIZE - 2 * sizeof(long);
	unsigned int count = 0;

	while (count < max && fp >= low && fp <= last && IS_ALIGNED(fp, sizeof(long))) {
		const unsigned long *record = (const unsigned long *)fp;
		unsigned long address = READ_ONCE_NOCHECK(record[1]);

		/* The high bits may hold a pointer signature. In kernel text they are all ones. */
		if (address)
			frames[count++] = address | GENMASK_ULL(63, min(VA_BITS, 48));
		low = fp + 1;
		fp = READ_ONCE_NOCHECK(record[0]);
	}
	/* An exception frame may end the chain early. The true last record is next to pt_regs. */
	*truncated = low + 256 < (unsigned long)task_pt_regs(task);
	return count;
}

/*
 * No exported unwinder starts from given registers. So unwind from here, through the interrupt's
 * entry, and drop the frames before the interrupted address.
 */
unsigned int pp_arch_kernel_frames(struct task_struct *task, struct pt_regs *regs, u64 *frames,
				   unsigned int max, bool *truncated)
{
	unsigned int count = task == current ? pp_compat_stack_trace((unsigned long *)frames, max)
					     : sleeping_frames(task, frames, max, truncated);
	unsigned int ours = 0;

	*truncated |= count == max;
	if (!regs)
		return count;
	while (ours < count && frames[ours] != regs->pc)
		ours++;
	if (ours == count) {
		*truncated = true;
		frames[0] = regs->pc;
		return 1;
	}
	memmove(frames, frames + ours, (count - ours) * sizeof(*frames));
	return count - ours;
}

/* 32-bit code has no standard frame record, so only its program counter is reported. */
void pp_arch_user_state(struct task_struct *task, struct pt_regs *interrupted, struct pt_regs *regs,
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

/*
 * While KVM has a vCPU loaded, the register may hold the guest's value. KVM registers a preempt
 * notifier for that time, so use the saved value if there is one.
 */
unsigned long pp_arch_thread_pointer(struct task_struct *task)
{
#ifdef CONFIG_PREEMPT_NOTIFIERS
	if (!hlist_empty(&task->preempt_notifiers))
		return *task_user_tls(task);
#endif
	return task == current ? read_sysreg(tpidr_el0) : *task_user_tls(task);
}

unsigned long pp_arch_argument(struct pt_regs *regs, unsigned int number)
{
	return regs->regs[number];
}

u64 pp_arch_register(const struct pt_regs *regs, unsigned int number)
{
	if (number == PP_ARCH_SP)
		return regs->sp;
	return number == REGISTER_PC ? regs->pc : regs->regs[number];
}

bool pp_arch_may_be_entering(struct pt_regs *regs)
{
	return false;
}

unsigned long pp_arch_return_address(struct pt_regs *regs)
{
	return procedure_link_pointer(regs);
}

/*
 * Uses the raw copy, since its wrappers all check the destination. On some kernels that check takes
 * a lock if the destination is vmalloc memory, as a ring is.
 */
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
