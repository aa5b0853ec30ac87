// SPDX-License-Identifier: GPL-2.0-only
/* 4.11 split linux/sched.h. */
#include <linux/sched/task_stack.h>
