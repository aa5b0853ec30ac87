// SPDX-License-Identifier: Apache-2.0
/*
 * bursts: on the wall clock's seconds, works for two, sleeps for one and works for one, each in a
 * function of its own. Prints the first second, and the CPU time of each second of work.
 */
#include <stdio.h>

#include "spin.h"

static double work_until(time_t second)
{
	double before = cpu_ms();
	struct timespec now;

	do {
		for (volatile int i = 0; i < 20000; i++)
			;
		clock_gettime(CLOCK_REALTIME, &now);
	} while (now.tv_sec < second);
	return cpu_ms() - before;
}

static void sleep_until(time_t second)
{
	clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){ second, 0 }, NULL);
}

static FRAME void early(time_t first)
{
	for (time_t second = first; second < first + 2; second++)
		printf(" %f", work_until(second + 1));
}

static FRAME void rest(time_t second)
{
	sleep_until(second + 1);
	NO_TAIL_CALL();
}

static FRAME void late(time_t second)
{
	printf(" %f\n", work_until(second + 1));
	NO_TAIL_CALL();
}

int main(void)
{
	time_t first = time(NULL) + 2;

	sleep_until(first);
	printf("%ld", (long)first);
	early(first);
	rest(first + 2);
	late(first + 3);
	return 0;
}
