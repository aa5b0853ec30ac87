/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What each architecture provides. All of it runs on the sample path. A @task is the current one,
 * or one that is kept asleep.
 */
#ifndef PYROPROF_ARCH_H
#define PYROPROF_ARCH_H

#include <linux/ptrace.h>

/* Registers go by their DWARF numbers. */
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

/* Stores the kernel stack from @regs, or all for NULL, leaf first. Sets @truncated if more is left.
 */
unsigned int pp_arch_kernel_frames(struct task_struct *task, struct pt_regs *regs, u64 *frames,
				   unsigned int max, bool *truncated);

/* From the @regs that the task left in user mode. @interrupted are the trigger's, or NULL. */
void pp_arch_user_state(struct task_struct *task, struct pt_regs *interrupted, struct pt_regs *regs,
			struct pp_user_state *user);

/* What thread-local storage is found from. */
unsigned long pp_arch_thread_pointer(struct task_struct *task);

/* One of a function's first three arguments, at its entry; or a system call's 1 and 2. */
unsigned long pp_arch_argument(struct pt_regs *regs, unsigned int number);

/* For user_memory.c. It takes no lock and handles no fault. Returns false unless all was read. */
bool pp_arch_read_user(void *to, unsigned long from, unsigned long size);

#endif
