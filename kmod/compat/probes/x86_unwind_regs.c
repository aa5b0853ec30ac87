// SPDX-License-Identifier: GPL-2.0-only
/* Most unwinders tell when they have met registers. exports: __unwind_start */
#include <asm/unwind.h>

size_t probe = offsetof(struct unwind_state, regs);
