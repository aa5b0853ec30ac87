// SPDX-License-Identifier: GPL-2.0-only
#include "arch/arch.h"

#include <asm/irq_regs.h>
#include <linux/hardirq.h>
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
	/* This flag is always set in real registers. Without them, unwind from here and skip. */
	bool skipping = regs && !(regs->flags & X86_EFLAGS_FIXED);
	struct unwind_state state;
	unsigned int count = 0;

	/* The unwinder starts at the caller of the interrupted function. */
	if (regs)
		frames[count++] = regs->ip;
	for (unwind_start(&state, task, skipping ? NULL : regs, NULL); !unwind_done(&state);
	     unwind_next_frame(&state)) {
		unsigned long address = unwind_get_return_address(&state);

		if (!address)
			break;
		if (skipping) {
			skipping = address != regs->ip;
			continue;
		}
		if (count == max) {
			*truncated = true;
			break;
		}
		frames[count++] = address;
	}
	/* The unwinder also reports an error after a guess, even if it then reaches user mode. */
	if (skipping || (unwind_error(&state) && !pp_compat_unwound_to_user(task, &state)))
		*truncated = true;
	return count;
}

#define AT(name) offsetof(struct pt_regs, name)

static const u8 register_offsets[PP_ARCH_REGISTERS] = {
	AT(ax), AT(dx),	 AT(cx),  AT(bx),  AT(si),  AT(di),  AT(bp),  AT(sp), AT(r8),
	AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15), AT(ip),
};

u64 pp_arch_register(const struct pt_regs *regs, unsigned int number)
{
	return *(const u64 *)((const void *)regs + register_offsets[number]);
}

unsigned long pp_arch_return_address(struct pt_regs *regs)
{
	unsigned long address = *(unsigned long *)kernel_stack_pointer(regs);

	/* A label in assembly need not have a return address on top of its stack. */
	return IS_ENABLED(CONFIG_UNWINDER_ORC) || address < __START_KERNEL_map ? 0 : address;
}

bool pp_arch_may_be_entering(struct pt_regs *regs)
{
	unsigned long stack = (unsigned long)task_stack_page(current);
	unsigned long saved = (unsigned long)task_pt_regs(current);
	struct pt_regs *interrupted;

	if (!PP_ENTERS_WITH_INTERRUPTS_ON)
		return false;
	if (in_nmi())
		return !user_mode(regs) && !in_serving_softirq() &&
		       hardirq_count() <= HARDIRQ_OFFSET && regs->sp - stack >= saved - stack;
	/* A probe in an interrupt has registers of its own. */
	interrupted = hardirq_count() || in_serving_softirq() ? get_irq_regs() : NULL;
	return interrupted && !user_mode(interrupted) &&
	       interrupted->sp - 1 - saved < sizeof(*interrupted);
}

void pp_arch_user_state(struct task_struct *task, struct pt_regs *interrupted, struct pt_regs *regs,
			struct pp_user_state *user)
{
	unsigned int i;

	for (i = 0; i < PP_ARCH_REGISTERS; i++)
		user->registers[i] = pp_arch_register(regs, i);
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
