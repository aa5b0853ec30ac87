// SPDX-License-Identifier: GPL-2.0-only
/* Until 6.12, a uprobe's filter had a context parameter. */
#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/uprobes.h>

int probe = UPROBE_FILTER_MMAP;
