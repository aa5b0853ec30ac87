// SPDX-License-Identifier: GPL-2.0-only
/* Most unwinders expose the pt_regs that they have reached. exports: __unwind_start */
#include <asm/unwind.h>

size_t probe = offsetof(struct unwind_state, regs);
