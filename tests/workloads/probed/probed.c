// SPDX-License-Identifier: Apache-2.0
/*
 * probed ROUNDS PAUSE_US: in each round, often() writes to /dev/null three times and seldom() once.
 * Those writes are of 100 and of 1,000 bytes. With 0 rounds it goes on until there is a file called
 * stop. It prints how often its USDT probe was enabled.
 */
#define _SDT_HAS_SEMAPHORES 1

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <unistd.h>

#define OPAQUE __attribute__((noinline))

volatile unsigned short shop_emit_semaphore __attribute__((section(".probes")));

static char bytes[1000];
static int sink;
static long enabled;

OPAQUE int emit(int size)
{
	if (shop_emit_semaphore) {
		DTRACE_PROBE2(shop, emit, 7, size);
		enabled++;
	}
	return write(sink, bytes, size) == size;
}

OPAQUE int often(void)
{
	return emit(100) + 1;
}

OPAQUE int seldom(void)
{
	return emit(1000) + 1;
}

int main(int argc, char **argv)
{
	long rounds = strtol(argv[1], NULL, 10), pause = strtol(argv[argc - 1], NULL, 10);

	sink = open("/dev/null", O_WRONLY);
	for (long round = 0; rounds ? round < rounds : round % 256 || access("stop", F_OK);
	     round++) {
		for (int i = 0; i < 3; i++)
			often();
		seldom();
		if (pause)
			usleep(pause);
	}
	printf("%ld\n", enabled);
	return 0;
}
