/* SPDX-License-Identifier: Apache-2.0 */
/* Burns a known amount of CPU time in a function of a known name. */
#pragma once

#include <stdlib.h>
#include <time.h>

/* After a call, keeps the compiler from turning it into a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define FRAME __attribute__((noinline, noclone))

static inline double cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void spin(double ms)
{
	for (double end = cpu_ms() + ms; cpu_ms() < end;) {
		for (volatile int i = 0; i < 50000; i++)
			;
	}
}

#define SPINNER(name)              \
	FRAME void name(double ms) \
	{                          \
		spin(ms);          \
	}

static inline double number(const char *text)
{
	return strtod(text, NULL);
}
