// SPDX-License-Identifier: GPL-2.0-only
/* Until 4.3 a wake-up said whether it had worked. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_wakeup(NULL, 1);
}
