// SPDX-License-Identifier: Apache-2.0
/*
 * Programs that time themselves, and print milliseconds of CPU as JSON.
 *
 *   timed shares MS       60, 30 and 10% of MS in three functions
 *   timed duty CYCLES     10 ms of work in every 100
 *   timed burst IDLE MS   sleeps for IDLE seconds, and then works
 *   timed spawn N ARGV... runs a command N times, and counts its children
 */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define ROUNDS 7

/* A cycle of exactly 100 ms would meet the timer at the same few phases for ever. */
#define CYCLE_NS 100700000

SPINNER(sixty)
SPINNER(thirty)
SPINNER(ten)

static void shares(double ms)
{
	void (*const parts[])(double) = { sixty, thirty, ten };
	const double planned[] = { 0.6, 0.3, 0.1 };
	double spent[3] = { 0 };

	for (int i = 0; i < 3 * ROUNDS; i++) {
		double start = cpu_ms();

		parts[i % 3](ms * planned[i % 3] / ROUNDS);
		spent[i % 3] += cpu_ms() - start;
	}
	printf("\"sixty\": %f, \"thirty\": %f, \"ten\": %f, ", spent[0], spent[1], spent[2]);
}

static void duty(int cycles)
{
	struct timespec next;

	clock_gettime(CLOCK_MONOTONIC, &next);
	while (cycles--) {
		ten(10);
		next.tv_nsec += CYCLE_NS;
		next.tv_sec += next.tv_nsec / 1000000000;
		next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
}

static void spawn(int count, char **argv)
{
	int status;
	pid_t pid;

	while (count--) {
		if (posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) || wait(&status) < 0 ||
		    status)
			exit(EXIT_FAILURE);
	}
}

static double used_ms(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return EXIT_FAILURE;
	printf("{\"pid\": %d, ", getpid());
	if (!strcmp(argv[1], "shares")) {
		shares(number(argv[2]));
	} else if (!strcmp(argv[1], "duty")) {
		duty((int)number(argv[2]));
	} else if (!strcmp(argv[1], "burst")) {
		sleep((unsigned int)number(argv[2]));
		sixty(number(argv[3]));
	} else {
		spawn((int)number(argv[2]), argv + 3);
	}
	printf("\"self\": %f, \"children\": %f}\n", used_ms(RUSAGE_SELF), used_ms(RUSAGE_CHILDREN));
	return 0;
}
