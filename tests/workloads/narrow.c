// SPDX-License-Identifier: Apache-2.0
/* A 32-bit program with frame pointers, which needs no C library. */

static __attribute__((noinline)) void hot(void)
{
	for (volatile int i = 0; i < 100000000; i++)
		;
}

static __attribute__((noinline)) void outer(void)
{
	hot();
}

void _start(void)
{
	outer();
	__asm__ volatile("int $0x80" ::"a"(1), "b"(0));
}
