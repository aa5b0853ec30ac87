// SPDX-License-Identifier: GPL-2.0-only
/* From 4.20 to 6.11, a uprobe with a semaphore has its own call. exports: uprobe_register_refctr */
#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/uprobes.h>

typeof(uprobe_register_refctr) *probe = uprobe_register_refctr;
