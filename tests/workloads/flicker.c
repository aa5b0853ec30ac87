// SPDX-License-Identifier: Apache-2.0
/*
 * Kills readers that are putting probes into this process and taking them out. It prints how often
 * it saw its code patched while one lived, and how often afterwards.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "toy_heap.h"

static void flicker(pid_t target)
{
	const struct control_setting settings[] = {
		{ PYROPROF_A_PERIOD_NS, NS_PER_SEC },
		{ PYROPROF_A_RING_SIZE, PYROPROF_MIN_RING_SIZE },
		{ PYROPROF_A_WATERMARK, 1 },
		{ PYROPROF_A_STACK_SIZE, KIB },
		{ PYROPROF_A_BLIND_STACK_SIZE, KIB },
		{ PYROPROF_A_TYPES, PYROPROF_TYPE(PYROPROF_RECORD_ALLOCATION) |
					    PYROPROF_TYPE(PYROPROF_RECORD_CPU_SAMPLE) },
	};
	const struct control_setting process = { PYROPROF_A_PID, target };
	const struct control_setting allocator = { PYROPROF_A_ALLOCATOR, 1 };
	struct control control = { 0 };
	struct error error;

	if (control_open(&control, &error) ||
	    control_send(&control, PYROPROF_CMD_CONFIGURE, settings, ARRAY_SIZE(settings)) ||
	    control_send(&control, PYROPROF_CMD_START, NULL, 0) ||
	    control_send(&control, PYROPROF_CMD_WATCH_HEAP, &process, 1))
		_exit(EXIT_FAILURE);
	while (!probe_toy_heap(&control, 1, PYROPROF_ROLE_MALLOC))
		control_send(&control, PYROPROF_CMD_REMOVE_ALLOCATOR, &allocator, 1);
	_exit(EXIT_FAILURE);
}

int main(void)
{
	const void *volatile code = toy_allocate;
	size_t size = (const char *)toy_free - (const char *)toy_allocate + 4;
	const void *clean = xduplicate(code, size);
	int rounds = 0, left = 0;

	for (; rounds < 20 && !left; rounds++) {
		pid_t reader = fork();

		if (!reader)
			flicker(getppid());
		while (!memcmp(code, clean, size)) {
			if (waitpid(reader, NULL, WNOHANG))
				return EXIT_FAILURE;
			usleep(100);
		}
		usleep(1000 * rounds);
		kill(reader, SIGKILL);
		wait(NULL);
		left += memcmp(code, clean, size) != 0;
	}
	printf("%d %d\n", rounds, left);
	return 0;
}
