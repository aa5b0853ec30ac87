// SPDX-License-Identifier: Apache-2.0
/* steady FRAMES: does equal work three times, under frames of 256 bytes, and prints each CPU time.
 */
#include <stdio.h>
#include <unistd.h>

#include "spin.h"

static FRAME void work(void)
{
	double start;

	/* Let a profiler finish reading this program, since switches to it are charged here. */
	spin(10);
	sleep(1);
	start = cpu_ms();
	for (volatile int i = 0; i < 50000000; i++)
		;
	printf("took %f\n", cpu_ms() - start);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is the point */
static FRAME void descend(int frames)
{
	volatile char locals[240];

	locals[0] = 0;
	if (frames)
		descend(frames - 1);
	else
		work();
	(void)locals[0];
}

int main(int argc, char **argv)
{
	for (int i = 0; argc > 1 && i < 3; i++)
		descend((int)number(argv[1]));
	return 0;
}
