// SPDX-License-Identifier: GPL-2.0-only
/* 6.12 made registration return a handle. */
#include <linux/mm.h>
#include <linux/ptrace.h>
#include <linux/uprobes.h>

typeof(uprobe_unregister_sync) *probe = uprobe_unregister_sync;
