// SPDX-License-Identifier: GPL-2.0-only
/* 5.14 renamed a task's state. */
#include <linux/sched.h>

size_t probe = offsetof(struct task_struct, __state);
