// SPDX-License-Identifier: Apache-2.0
/* branches MS [DEPTH]: works at the end of a random path of calls, so few stacks come twice. */
#include "spin.h"

/* NOLINTNEXTLINE(misc-no-recursion): the path is the point */
static FRAME void branch(long path, int depth)
{
	if (!depth) {
		for (volatile int i = 0; i < 20000; i++)
			;
	} else if (path & 1) {
		branch(path >> 1, depth - 1);
		__asm__ volatile("nop");
	} else {
		branch(path >> 1, depth - 1);
		NO_TAIL_CALL();
	}
}

int main(int argc, char **argv)
{
	while (argc > 1 && cpu_ms() < number(argv[1]))
		branch(random(), argc > 2 ? (int)number(argv[2]) : 24);
	return 0;
}
