// SPDX-License-Identifier: GPL-2.0-only
/* 4.13 made the hotplug lock non-recursive, and made perf guard its own events against hotplug. */
#include <linux/cpu.h>

void (*probe)(void) = cpus_read_lock;
