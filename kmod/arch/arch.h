/* SPDX-License-Identifier: GPL-2.0-only */
/* What each architecture provides. All of it runs on the sample path, about the current task. */
#ifndef PYROPROF_ARCH_H
#define PYROPROF_ARCH_H

#include <linux/ptrace.h>

#ifdef CONFIG_X86_64
#define PP_ARCH_REGISTERS 17
#define PP_ARCH_RED_ZONE 128
#else
#error "pyroprof supports x86-64 only"
#endif

/* Stores the kernel stack that @regs interrupted, leaf first. Sets @cut if more was left. */
unsigned int pp_arch_kernel_frames(struct pt_regs *regs, u64 *frames, unsigned int max, bool *cut);

/* Stores PP_ARCH_REGISTERS values by DWARF number, and returns the mask of the valid ones. */
u64 pp_arch_user_registers(struct pt_regs *regs, u64 *values);

bool pp_arch_user_is_32bit(struct pt_regs *regs);

/* The address of the thread's control block, which a thread library puts above its stack, or 0. */
unsigned long pp_arch_thread_pointer(void);

/* Checks the range, takes no lock and handles no fault. Returns false unless all was read. */
bool pp_arch_read_user(void *to, unsigned long from, unsigned long size);

#endif
