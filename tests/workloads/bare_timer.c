// SPDX-License-Identifier: Apache-2.0
/*
 * bare_timer HZ COMMAND...: runs the command under perf's timer on CPU 0. A tick in user mode ends
 * before any handler, so it costs only the interrupt.
 */
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = argc > 2 ? (__u64)(1e9 / number(argv[1])) : 0,
		.exclude_user = 1,
	};

	if (argc > 2 && syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0) >= 0)
		execv(argv[2], argv + 2);
	return 1;
}
