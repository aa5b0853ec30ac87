// SPDX-License-Identifier: GPL-2.0-only
/* 6.16 added group_dead to the sched_process_exit tracepoint. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_process_exit(NULL, false);
}
