/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Notices that the host was suspended. A suspend, even an aborted one, takes CPUs offline and
 * brings them back with no uevent. Drain thread.
 */
#pragma once

#include "base/util.h"

struct suspend_watch {
	int timer_fd; /* readable after a resume, and after a step of the wall clock; or -1 */

	/* Private. */
	int count_fds[2];
	uint64_t attempts, counted_at;
	int64_t slept_ns;
};

void suspend_watch_open(struct suspend_watch *watch);
void suspend_watch_close(struct suspend_watch *watch);

/* Whether a suspend was attempted since the last call. One suspend may be reported twice. */
bool suspend_watch_check(struct suspend_watch *watch);
