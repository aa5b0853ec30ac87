// SPDX-License-Identifier: GPL-2.0-only
/* 4.7 renamed a thread's fs. */
#include <linux/sched.h>

size_t probe = offsetof(struct thread_struct, fsbase);
