// SPDX-License-Identifier: GPL-2.0-only
/* 5.18 added the state of the task that leaves. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_switch(false, NULL, NULL, 0);
}
