// SPDX-License-Identifier: GPL-2.0-only
/* 4.4 added the preempt parameter to the sched_switch tracepoint. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_switch(false, NULL, NULL);
}
