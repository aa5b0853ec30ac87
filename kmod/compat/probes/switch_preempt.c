// SPDX-License-Identifier: GPL-2.0-only
/* 4.4 told a switch whether it is a preemption. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_switch(false, NULL, NULL);
}
