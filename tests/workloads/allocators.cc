// SPDX-License-Identifier: Apache-2.0
/*
 * Each function called kept_* or freed_* allocates ROUNDS blocks of each of the sizes, in one way.
 * As C, it lacks the operators. An allocator's own functions are used if its name is defined.
 */
#include <malloc.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

#define ROUNDS 3

/* For a thread's cache, for the central lists, and for pages of its own. */
static const size_t sizes[] = { 4096, 102400, 409600 };
static void *volatile block;

#ifdef __cplusplus
#include <new>
#define ALIGNED std::align_val_t(256)
extern "C" {
#endif

#define WAY(name, ...)               \
	FRAME void name(size_t size) \
	{                            \
		__VA_ARGS__;         \
		NO_TAIL_CALL();      \
	}                            \
	static void (*const way_##name)(size_t) __attribute__((used, section("ways"))) = name;
#define PAIR(name, allocate, release)      \
	WAY(kept_##name, block = allocate) \
	WAY(freed_##name, block = allocate; release)

extern void (*const __start_ways[])(size_t), (*const __stop_ways[])(size_t);

static void *by_posix(size_t size)
{
	void *result;

	return posix_memalign(&result, 256, size) ? NULL : result;
}

/* A block for realloc to grow. The test does not count its byte. */
static void *small(void)
{
	return block = malloc(1);
}

PAIR(malloc, malloc(size), free(block))
PAIR(calloc, calloc(size / 8, 8), free(block))
PAIR(realloc, realloc(small(), size), free(block))
PAIR(memalign, memalign(256, size), free(block))
PAIR(posix_memalign, by_posix(size), free(block))
PAIR(valloc, valloc(size), free(block))
#ifndef EFENCE
PAIR(aligned_alloc, aligned_alloc(256, size), free(block))
#endif
#ifndef NO_REALLOCARRAY
PAIR(reallocarray, reallocarray(small(), size / 8, 8), free(block))
#endif

#ifdef __cplusplus
PAIR(new, operator new(size), operator delete(block))
PAIR(array, operator new[](size), operator delete[](block))
PAIR(sized, operator new(size), operator delete(block, size))
PAIR(sized_array, operator new[](size), operator delete[](block, size))
PAIR(nothrow, operator new(size, std::nothrow), operator delete(block, std::nothrow))
PAIR(nothrow_array, operator new[](size, std::nothrow), operator delete[](block, std::nothrow))
PAIR(aligned, operator new(size, ALIGNED), operator delete(block, ALIGNED))
PAIR(aligned_array, operator new[](size, ALIGNED), operator delete[](block, size, ALIGNED))
PAIR(aligned_nothrow, operator new(size, ALIGNED, std::nothrow),
		      operator delete(block, size, ALIGNED))
#endif

#ifdef JEMALLOC
void *mallocx(size_t size, int flags), *rallocx(void *block, size_t size, int flags);
void dallocx(void *block, int flags), sdallocx(void *block, size_t size, int flags);
PAIR(mallocx, mallocx(size, 0), sdallocx(block, size, 0))
PAIR(rallocx, rallocx(small(), size, 0), dallocx(block, 0))
#endif

#ifdef TCMALLOC
void *tc_malloc_skip_new_handler(size_t size), *tc_newarray(size_t size), *tc_pvalloc(size_t size);
void tc_free_sized(void *block, size_t size), tc_deletearray(void *block), tc_cfree(void *block);
PAIR(tc_malloc, tc_malloc_skip_new_handler(size), tc_free_sized(block, size))
PAIR(tc_newarray, tc_newarray(size), tc_deletearray(block))
PAIR(tc_pvalloc, tc_pvalloc(size), tc_cfree(block))
#endif

#ifdef MIMALLOC
void *mi_zalloc(size_t size), *mi_malloc_aligned(size_t size, size_t alignment);
void *mi_realloc_aligned(void *block, size_t size, size_t alignment), *mi_new_n(size_t, size_t);
void *mi_heap_get_default(void), *mi_heap_malloc(void *heap, size_t size);
void mi_free(void *block), mi_free_size(void *block, size_t size);
PAIR(mi_zalloc, mi_zalloc(size), mi_free_size(block, size))
PAIR(mi_aligned, mi_malloc_aligned(size, 8192), mi_free(block))
PAIR(mi_realloc, mi_realloc_aligned(small(), size, 8192), mi_free(block))
PAIR(mi_new_n, mi_new_n(size / 8, 8), mi_free(block))
PAIR(mi_heap, mi_heap_malloc(mi_heap_get_default(), size), mi_free(block))
#endif

#ifdef TBB
int scalable_posix_memalign(void **block, size_t alignment, size_t size);
#define ALSO_PROBED scalable_posix_memalign
void *scalable_malloc(size_t size), *scalable_aligned_malloc(size_t size, size_t alignment);
void scalable_free(void *block), scalable_aligned_free(void *block);
PAIR(scalable, scalable_malloc(size), scalable_free(block))
PAIR(scalable_aligned, scalable_aligned_malloc(size, 256), scalable_aligned_free(block))
#endif

#ifndef ALSO_PROBED
#define ALSO_PROBED posix_memalign
#endif

/* posix_memalign is the last to get its probe, which is a breakpoint near its start. */
static int has_probe(int (*function)(void **, size_t, size_t))
{
	const volatile uint32_t *code = (const volatile uint32_t *)function;

	for (int i = 0; i < 3; i++) {
		if (code[i] == 0xd42000a0 || (i < 2 && (code[i] & 0xff) == 0xcc))
			return 1;
	}
	return 0;
}

#ifdef __cplusplus
}
#endif

int main(void)
{
	for (int i = 0; i < 1200 && !(has_probe(posix_memalign) && has_probe(ALSO_PROBED)); i++)
		usleep(100000);
	usleep(500000);
	for (void (*const *way)(size_t) = __start_ways; way < __stop_ways; way++) {
		for (int i = 0; i < 3 * ROUNDS; i++) {
			(*way)(sizes[i % 3]);
			usleep(2000);
		}
	}
	return 0;
}
