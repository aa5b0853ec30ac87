// SPDX-License-Identifier: Apache-2.0
/* The C side of cgo.go. With -DHOST, it is a program that has that as a library. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

void Callback(int depth);

#ifdef HOST

FRAME static void use_go(void)
{
	Callback(0);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	while (clock() / (CLOCKS_PER_SEC / 1000) < strtol(argv[argc - 1], NULL, 10))
		use_go();
	return 0;
}

#else

/* Like optimised code, this function has other values in a register that Go relies on. */
FRAME static void count_in_c(void)
{
#ifdef __x86_64__
	__asm__ volatile("mov $300000, %%ebp; 1: dec %%ebp; jnz 1b" ::: "rbp", "cc");
#else
	__asm__ volatile("mov x28, #0x40000; 1: subs x28, x28, #1; b.ne 1b" ::: "x28", "cc");
#endif
}

FRAME void call_c(void)
{
	count_in_c();
	NO_TAIL_CALL();
}

FRAME void call_back(int depth)
{
	Callback(depth);
	NO_TAIL_CALL();
}

FRAME static void *c_thread(void *unused)
{
	for (int i = 0; i < 5; i++)
		call_back(0);
	return unused;
}

void call_from_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, c_thread, NULL);
	pthread_join(thread, NULL);
}

#endif
