// SPDX-License-Identifier: GPL-2.0-only
/* 6.16 told an exit whether it is the last of its process. */
#include <trace/events/sched.h>

void probe(void);

void probe(void)
{
	trace_sched_process_exit(NULL, false);
}
