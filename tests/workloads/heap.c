// SPDX-License-Identifier: Apache-2.0
/*
 * Allocates in known places, as C or as C++. It prints a checksum of what it stored.
 * Usage: heap leak ROUNDS | kinds | execed | churn (until there is a file called stop)
 */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

/* Few and large, so that every one is sampled. */
#define COUNT 20
#define SIZE 100000

#ifdef __cplusplus
#include <new>
extern "C" {
#endif

static unsigned long checksum;
static void *blocks[COUNT];
static void *volatile kept;

static inline __attribute__((always_inline)) void *use(void *block, size_t size)
{
	kept = memset(block, (int)size, size < 64 ? size : 64);
	checksum = checksum * 31 + *(unsigned char *)kept;
	return block;
}

#define EACH(name, ...)                           \
	FRAME void name(void)                     \
	{                                         \
		for (int i = 0; i < COUNT; i++) { \
			__VA_ARGS__;              \
			usleep(3000);             \
		}                                 \
	}

FRAME void churn(size_t size)
{
	free(use(malloc(size), size));
	NO_TAIL_CALL();
}

FRAME void leak(void)
{
	use(malloc(1000), 1000);
}

static void *free_all(void *unused)
{
	for (int i = 0; i < COUNT; i++)
		free(blocks[i]);
	return unused;
}

static void *aligned_by_posix(void)
{
	void *block = NULL;

	return posix_memalign(&block, 4096, SIZE) ? NULL : block;
}

EACH(kept_calloc, use(calloc(SIZE / 10, 10), SIZE))
EACH(kept_aligned_alloc, use(aligned_alloc(32, SIZE), SIZE))
EACH(kept_posix_memalign, use(aligned_by_posix(), SIZE))
EACH(freed_memalign, free(use(memalign(4096, SIZE), SIZE)))
EACH(freed_by_realloc, blocks[i] = use(malloc(SIZE / 2), SIZE / 2))
EACH(kept_realloc, use(realloc(blocks[i], SIZE), SIZE))
EACH(freed_by_thread, blocks[i] = use(malloc(SIZE), SIZE))
EACH(kept_across_fork, blocks[i] = use(malloc(SIZE), SIZE))
EACH(kept_in_child, use(malloc(SIZE), SIZE))
EACH(freed_by_exec, use(malloc(SIZE), SIZE))
EACH(kept_after_exec, use(malloc(SIZE), SIZE))
EACH(failed_malloc, checksum += !(kept = malloc(~(size_t)checksum >> 2 | (size_t)1 << 60)))

#ifdef __cplusplus
static void throw_from_new(void)
{
	try {
		kept = new char[(size_t)1 << 60];
	} catch (const std::bad_alloc &) {
		checksum += 7;
	}
}

EACH(kept_new, throw_from_new(), use(new char[SIZE], SIZE))
EACH(freed_delete, delete[](char *) use(new char[SIZE], SIZE))
}
#endif

static void fork_and_exec(char *program)
{
	kept_across_fork();
	if (!fork()) {
		free_all(NULL);
		kept_in_child();
		_exit(0);
	}
	wait(NULL);
	if (!fork()) {
		freed_by_exec();
		execl(program, program, "execed", (char *)NULL);
	}
	wait(NULL);
}

static void allocate_in_many_ways(char *program)
{
	const char *settle = getenv("SETTLE_MS");
	pthread_t thread;

	/* The profiler takes a moment to read and probe a library that it has not seen. */
	usleep(settle ? (useconds_t)number(settle) * 1000 : 0);
	kept_calloc();
	kept_aligned_alloc();
	kept_posix_memalign();
	freed_memalign();
	freed_by_realloc();
	kept_realloc();
	freed_by_thread();
	pthread_create(&thread, NULL, free_all, NULL);
	pthread_join(thread, NULL);
	failed_malloc();
#ifdef __cplusplus
	kept_new();
	freed_delete();
#endif
	fork_and_exec(program);
}

static FRAME void leak_large(void)
{
	use(malloc(SIZE), SIZE);
}

/* Each line of input is l to leak, f to free half of that, or c to churn for a while. */
static void work_on_demand(void)
{
	for (int letter; (letter = getchar()) != EOF;) {
		for (int i = 0; letter == 'l' && i < COUNT; i++) {
			leak_large();
			blocks[i] = malloc(SIZE);
		}
		for (int i = 0; letter == 'f' && i < COUNT; i++)
			free(blocks[i]);
		for (int i = 0; letter == 'c' && i < 3000; i++)
			churn(100);
	}
}

int main(int argc, char **argv)
{
	long amount = argc > 2 ? (long)number(argv[2]) : 0;

	if (!strcmp(argv[1], "kinds"))
		allocate_in_many_ways(argv[0]);
	if (!strcmp(argv[1], "execed"))
		kept_after_exec();
	for (long i = 0; !strcmp(argv[1], "leak") && i < amount; i++) {
		for (size_t size = 100; size < 4000; size += 900)
			churn(size);
		leak();
	}
	if (!strcmp(argv[1], "on_demand"))
		work_on_demand();
	while (!strcmp(argv[1], "churn") && access("stop", F_OK)) {
		for (int i = 0; i < 1000; i++)
			churn(100);
	}
	printf("%lu\n", strcmp(argv[1], "churn") ? checksum : 0);
	return 0;
}
