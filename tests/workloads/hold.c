// SPDX-License-Identifier: Apache-2.0
/*
 * hold open|mapped COMMAND: runs COMMAND while a session of the module is held by its descriptor
 * alone, or by a mapping of a ring alone.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "source/control.h"

int main(int argc, char **argv)
{
	const struct control_setting settings[] = {
		{ PYROPROF_A_PERIOD_NS, NS_PER_SEC / 99 },
		{ PYROPROF_A_RING_SIZE, PYROPROF_MIN_RING_SIZE },
		{ PYROPROF_A_WATERMARK, 1 },
		{ PYROPROF_A_STACK_SIZE, KIB },
		{ PYROPROF_A_BLIND_STACK_SIZE, KIB },
	};
	struct control control = { 0 };
	struct error error;
	int status;

	if (argc < 3 || control_open(&control, &error) ||
	    control_send(&control, PYROPROF_CMD_CONFIGURE, settings, ARRAY_SIZE(settings)) ||
	    control_send(&control, PYROPROF_CMD_START, NULL, 0))
		return 99;
	if (!strcmp(argv[1], "mapped")) {
		if (mmap(NULL, getpagesize() + PYROPROF_MIN_RING_SIZE, PROT_READ | PROT_WRITE,
			 MAP_SHARED, control.device, 0) == MAP_FAILED)
			return 99;
		control_close(&control);
	}
	if (!fork())
		return execvp(argv[2], argv + 2);
	wait(&status);
	return WEXITSTATUS(status);
}
