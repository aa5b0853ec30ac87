/* SPDX-License-Identifier: Apache-2.0 */
/* systemd's notification protocol. Without systemd it does nothing. Any thread. */
#pragma once

#include "base/util.h"

void notify(const char *format, ...) PRINTF_LIKE(1);

/* Returns how long systemd waits for each "WATCHDOG=1", or 0 if there is no watchdog. */
uint64_t notify_watchdog_ns(void);
