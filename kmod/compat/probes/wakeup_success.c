// SPDX-License-Identifier: GPL-2.0-only
/* Until 4.3, the sched_wakeup tracepoint had a success parameter. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_wakeup(NULL, 1);
}
