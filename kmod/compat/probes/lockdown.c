// SPDX-License-Identifier: GPL-2.0-only
/* 5.4 added lockdown, which needs CONFIG_SECURITY. exports: security_locked_down */
#include <linux/security.h>

int (*probe)(enum lockdown_reason) = security_locked_down;
enum lockdown_reason probe_reason = LOCKDOWN_PERF;
