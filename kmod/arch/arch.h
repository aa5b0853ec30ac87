/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The functions that each architecture provides. All are safe on the sample path. A @task is the
 * current task, or a task that the caller keeps asleep.
 */
#ifndef PYROPROF_ARCH_H
#define PYROPROF_ARCH_H

#include <linux/ptrace.h>

/* Registers are identified by their DWARF numbers. */
#if defined(CONFIG_X86_64)
#define PP_ARCH_REGISTERS 17
#define PP_ARCH_FP 6
#define PP_ARCH_SP 7
#define PP_ARCH_RED_ZONE 128
#define PP_ARCH_KEEPS_FP false
#define PP_ARCH_TCB_POINTS_AT_ITSELF true
#elif defined(CONFIG_ARM64)
#define PP_ARCH_REGISTERS 33
#define PP_ARCH_FP 29
#define PP_ARCH_SP 31
#define PP_ARCH_RED_ZONE 16 /* the ABI has none, but Go keeps its frame pointer there */
#define PP_ARCH_KEEPS_FP true
#define PP_ARCH_TCB_POINTS_AT_ITSELF false
#else
#error "pyroprof supports x86-64 and arm64"
#endif

struct pp_user_state {
	u64 registers[PP_ARCH_REGISTERS]; /* zero unless valid */
	u64 valid;
	bool is_32bit;
};

/* The PYROPROF_FEATURE_ bits that depend on the architecture. Any context. */
u32 pp_arch_features(void);

/*
 * Stores the kernel stack, innermost frame first, and returns the number of frames. It starts at
 * @regs, or where @task is now if @regs is NULL. Sets @truncated if outer frames are missing. @regs
 * may be those that perf makes up for a tracepoint, which have little but the caller's address.
 */
unsigned int pp_arch_kernel_frames(struct task_struct *task, struct pt_regs *regs, u64 *frames,
				   unsigned int max, bool *truncated);

/* Fills in @user from @regs, the user-mode registers. @interrupted is the event's, or NULL. */
void pp_arch_user_state(struct task_struct *task, struct pt_regs *interrupted, struct pt_regs *regs,
			struct pp_user_state *user);

/* The base address of @task's thread-local storage. */
unsigned long pp_arch_thread_pointer(struct task_struct *task);

/* Returns argument 0, 1 or 2 of a function at its entry, or argument 1 or 2 of a system call. */
unsigned long pp_arch_argument(struct pt_regs *regs, unsigned int number);

/* Returns the register with DWARF number @number, which is below PP_ARCH_REGISTERS. */
u64 pp_arch_register(const struct pt_regs *regs, unsigned int number);

/*
 * Whether the event with @regs may have interrupted entry code that has yet to save the user's
 * registers, and that turns interrupts on before it does.
 */
bool pp_arch_may_be_entering(struct pt_regs *regs);

/* At a kernel function's entry: its return address, if the unwinder may miss that; or 0. */
unsigned long pp_arch_return_address(struct pt_regs *regs);

/* Only for user_memory.c. Takes no lock and handles no fault. Returns whether all was read. */
bool pp_arch_read_user(void *to, unsigned long from, unsigned long size);

#endif
