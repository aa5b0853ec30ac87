// SPDX-License-Identifier: GPL-2.0-only
/* 5.18 added the previous task's state to the sched_switch tracepoint. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_switch(false, NULL, NULL, 0);
}
