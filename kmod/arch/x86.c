// SPDX-License-Identifier: GPL-2.0-only
#include "arch/arch.h"

#include <linux/sched.h>
#include <linux/uaccess.h>
#include <asm/unwind.h>

unsigned int pp_arch_kernel_frames(struct pt_regs *regs, u64 *frames, unsigned int max, bool *cut)
{
	struct unwind_state state;
	unsigned int count = 0;

	/* The unwinder starts at the caller of the interrupted function. */
	frames[count++] = regs->ip;
	for (unwind_start(&state, current, regs, NULL); !unwind_done(&state);
	     unwind_next_frame(&state)) {
		unsigned long address = unwind_get_return_address(&state);

		if (!address)
			break;
		if (count == max) {
			*cut = true;
			break;
		}
		frames[count++] = address;
	}
	/* The unwinder also reports a guess as an error, though it may reach the entry after it. */
	if (unwind_error(&state) && !(state.regs && user_mode(state.regs)))
		*cut = true;
	return count;
}

u64 pp_arch_user_registers(struct pt_regs *regs, u64 *values)
{
	const u64 by_number[PP_ARCH_REGISTERS] = {
		regs->ax,  regs->dx,  regs->cx,	 regs->bx,  regs->si,  regs->di,
		regs->bp,  regs->sp,  regs->r8,	 regs->r9,  regs->r10, regs->r11,
		regs->r12, regs->r13, regs->r14, regs->r15, regs->ip,
	};

	memcpy(values, by_number, sizeof(by_number));
	return GENMASK_ULL(PP_ARCH_REGISTERS - 1, 0);
}

bool pp_arch_user_is_32bit(struct pt_regs *regs)
{
	return !user_64bit_mode(regs);
}

unsigned long pp_arch_thread_pointer(void)
{
	unsigned long base = current->thread.fsbase, first_word;

	/* The ABI has the block point at itself. Go's own base does not, and lies in its heap. */
	if (!base || !pp_arch_read_user(&first_word, base, sizeof(first_word)))
		return 0;
	return first_word == base ? base : 0;
}

bool pp_arch_read_user(void *to, unsigned long from, unsigned long size)
{
	return !copy_from_user_nmi(to, (const void __user *)from, size);
}
