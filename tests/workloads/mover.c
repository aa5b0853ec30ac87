// SPDX-License-Identifier: Apache-2.0
/*
 * Usage: mover HOW MS
 *
 * Works in code that it has first moved to anonymous memory: by `mmap` over it, or by `mremap` of a
 * copy. With -DLIBRARY it is a library that does so. With `unload`, it instead runs code of its
 * own making where ./library.so used to be.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

#define PAGE 65536
#define ANY (PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define MOVED __attribute__((section("moved"), aligned(PAGE)))

void move_and_work(const char *how, double ms);

#ifndef HOST

MOVED static SPINNER(hot)

	MOVED FRAME static void outer(double ms)
{
	hot(ms);
	NO_TAIL_CALL();
}

/* This function keeps other code off the pages that move. */
MOVED __attribute__((used)) static void fence(void)
{
}

static void move(const char *how, char *code)
{
	char *copy = mmap(NULL, PAGE, ANY, ANONYMOUS, -1, 0);

	memcpy(copy, code, PAGE);
	if (!strcmp(how, "mremap")) {
		mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code);
	} else {
		code = mmap(code, PAGE, ANY, ANONYMOUS | MAP_FIXED, -1, 0);
		memcpy(code, copy, PAGE);
	}
	__builtin___clear_cache(code, code + PAGE);
	mprotect(code, PAGE, PROT_READ | PROT_EXEC);
}

FRAME void move_and_work(const char *how, double ms)
{
	move(how, (char *)hot);
	outer(ms);
	NO_TAIL_CALL();
}

#endif
#ifndef LIBRARY

static __attribute__((section("loose"), aligned(16), noinline)) void count(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

static void reuse_address(double ms)
{
	void *library = dlopen("./library.so", RTLD_NOW);
	char *code = dlsym(library, "move_and_work");

	dlclose(library);
	if (mmap(code - (uintptr_t)code % 4096, 4096, ANY, ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
		 0) == MAP_FAILED)
		abort();
	code -= (uintptr_t)code % 128;
	memcpy(code, (void *)count, 128);
	__builtin___clear_cache(code, code + 128);
	while (cpu_ms() < ms)
		((void (*)(void))code)();
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	if (!strcmp(argv[1], "unload"))
		reuse_address(number(argv[2]));
	else
#ifdef HOST
		((void (*)(const char *, double))dlsym(dlopen("./library.so", RTLD_NOW),
						       "move_and_work"))(argv[1], number(argv[2]));
#else
		move_and_work(argv[1], number(argv[2]));
#endif
	NO_TAIL_CALL();
	return 0;
}

#endif
