/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences between kernels on x86-64. Everything here is for the sample path. */
#ifndef PYROPROF_COMPAT_X86_H
#define PYROPROF_COMPAT_X86_H

#include <linux/compat.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>
#include <asm/desc.h>

#include "arch/arch.h"
#include "compat/compat.h"

#ifdef HAVE_X86_UNWIND
#include <asm/unwind.h>
#define PP_HAS_UNWINDER 1
#else
/* An unwinder that fails at once. */
#define PP_HAS_UNWINDER 0
struct unwind_state {
};
#define unwind_start(...) ((void)0)
#define unwind_next_frame(state) ((void)0)
#define unwind_get_return_address(state) 0
#define unwind_done(state) true
#define unwind_error(state) true
#endif

static inline bool pp_compat_unwound_to_user(struct task_struct *task,
					     const struct unwind_state *state)
{
#if defined(HAVE_X86_UNWIND_REGS)
	return state->regs && user_mode(state->regs);
#elif defined(HAVE_X86_UNWIND) && defined(CONFIG_FRAME_POINTER)
	struct pt_regs *user = task_pt_regs(task);
	unsigned long *saved;

	/*
	 * RHEL 7's unwinder reports an error whenever it crosses an IRQ. The stack is still
	 * complete if the last frame is next to the user's registers.
	 */
	if ((unsigned long)(user + 1) - (unsigned long)state->bp <=
	    sizeof(*user) + 4 * sizeof(long))
		return true;
	/*
	 * It is also complete if that frame is the first on the IRQ stack, where the entry code has
	 * pushed a pointer to those registers.
	 */
	return state->bp && !probe_kernel_read(&saved, state->bp + 2, sizeof(saved)) &&
	       saved == &user->bp;
#else
	return false;
#endif
}

static inline unsigned long pp_compat_fs_base(struct task_struct *task)
{
#ifdef HAVE_X86_FSBASE
	return task->thread.fsbase;
#else
	/* Before 4.7, a base below 4 GiB is kept in a descriptor. */
	return task->thread.fs ?: get_desc_base(&task->thread.tls_array[FS_TLS]);
#endif
}

#ifndef HAVE_X86_USERSP

#define PP_ENTERS_WITH_INTERRUPTS_ON 0
#define PP_HAS_SYSCALL_SP 1

static inline void pp_compat_fix_up_user_state(struct task_struct *task,
					       struct pt_regs *interrupted, struct pt_regs *regs,
					       struct pp_user_state *user)
{
}

#else

#define PP_ENTERS_WITH_INTERRUPTS_ON 1

/*
 * Before 4.1, a 64-bit system call left the user's stack pointer in a per-CPU variable that is not
 * exported. compat_alloc_user_space() is exported, and reveals the low 32 bits: it subtracts the
 * red zone and its argument from them, and rounds down to 16. A debug kernel warns if it is called
 * from an IRQ.
 */
#if defined(CONFIG_COMPAT) && !defined(CONFIG_DEBUG_ATOMIC_SLEEP)
#define PP_HAS_SYSCALL_SP 1

/*
 * Returns the user's stack pointer, or 0. The high 32 bits come from its value at the last IRQ or
 * context switch, provided that value is near.
 */
static inline unsigned long pp_compat_syscall_sp(struct pt_regs *regs)
{
	const unsigned long earlier[] = { regs->sp, current->thread.usersp };
	u32 rounded = (unsigned long)compat_alloc_user_space(0);
	u32 one_word_lower = (unsigned long)compat_alloc_user_space(8);
	u32 low = rounded + PP_ARCH_RED_ZONE + (one_word_lower == rounded ? 8 : 0);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(earlier); i++) {
		s32 moved = low - (u32)earlier[i];

		if (moved > -SZ_8M && moved < SZ_8M)
			return earlier[i] + moved;
	}
	return 0;
}
#else
#define PP_HAS_SYSCALL_SP 0

static inline unsigned long pp_compat_syscall_sp(struct pt_regs *regs)
{
	return 0;
}
#endif

/*
 * Before 4.1, kernel entries save only some registers, and the other slots of pt_regs hold kernel
 * data. This recovers the registers that can be recovered, and clears the rest.
 */
static inline void pp_compat_fix_up_user_state(struct task_struct *task,
					       struct pt_regs *interrupted, struct pt_regs *regs,
					       struct pp_user_state *user)
{
	enum {
		RCX = 2,
		RBX = 3,
		R8 = 8,
		R12 = 12,
		R15 = 15,
		RIP = 16
	};
	const u64 preserved = BIT_ULL(RBX) | GENMASK_ULL(R15, R12), fp = BIT_ULL(PP_ARCH_FP);
	/* A system call's number, -1 in an exception, or the complement of an IRQ's vector. */
	long cause = regs->orig_ax;
	bool in_kernel = !interrupted || !user_mode(interrupted);
	bool half_saved = interrupted && in_kernel &&
			  interrupted->sp - 1 - (unsigned long)regs < sizeof(*regs);
	/* Interrupted on the iret exit path, as it enables IRQs. At an entry, rcx is the user's. */
	bool leaving = half_saved && interrupted->sp >= (unsigned long)&regs->bp &&
		       interrupted->sp <= (unsigned long)&regs->r11 &&
		       interrupted->cx == (unsigned long)task_thread_info(task);
	unsigned int i;

	if (leaving) {
		user->registers[RBX] = interrupted->bx;
		user->registers[PP_ARCH_FP] = interrupted->bp;
		user->registers[R12] = interrupted->r12;
		user->registers[R12 + 1] = interrupted->r13;
		user->registers[R12 + 2] = interrupted->r14;
		user->registers[R15] = interrupted->r15;
		if (user->is_32bit)
			user->valid &= ~GENMASK_ULL(R15, R8);
		cause = -1;
	} else if (half_saved) {
		/* A system call enables IRQs before it saves anything. */
		bool at_entry = interrupted->sp == (unsigned long)&regs->ip && !user->is_32bit;

		user->valid = at_entry ? BIT_ULL(RCX) | BIT_ULL(RIP) | BIT_ULL(PP_ARCH_SP) | fp : 0;
		user->registers[RIP] = interrupted->cx;
		user->registers[PP_ARCH_FP] = interrupted->bp;
		cause = 0;
	} else if (user->is_32bit) {
		user->valid &= ~(GENMASK_ULL(R15, R8) | BIT_ULL(RBX) | (cause >= 0 ? fp : 0));
	} else if (cause < -1) {
		user->valid &= ~preserved;
	}
	/*
	 * The exit path pushes a work mask and calls schedule(), which pushes the user's frame
	 * pointer. Those three words land in the slots of rbx, rbp and r12. If an IRQ comes just
	 * before the last push, the slot of r12 is stale.
	 */
	if (IS_ENABLED(CONFIG_FRAME_POINTER) && in_kernel && !half_saved &&
	    (regs->bx == _TIF_WORK_MASK || regs->bx == _TIF_ALLWORK_MASK) &&
	    regs->bp - __START_KERNEL_map < KERNEL_IMAGE_SIZE) {
		user->valid &= ~preserved;
		user->registers[PP_ARCH_FP] = regs->r12;
	}
	if ((long)user->registers[PP_ARCH_FP] < 0)
		user->valid &= ~(preserved | fp);
	if (cause >= 0 && !user->is_32bit) {
		user->registers[RCX] = user->registers[RIP];
		/* With no interrupt this is a wait, and a switch or fork saved the pointer. */
		if (interrupted)
			user->registers[PP_ARCH_SP] = pp_compat_syscall_sp(regs);
		else if (task->nvcsw || task->nivcsw)
			user->registers[PP_ARCH_SP] = task->thread.usersp;
		if (!user->registers[PP_ARCH_SP])
			user->valid &= ~BIT_ULL(PP_ARCH_SP);
	}
	for (i = 0; i < PP_ARCH_REGISTERS; i++) {
		if (!(user->valid & BIT_ULL(i)))
			user->registers[i] = 0;
	}
}

#endif
#endif
