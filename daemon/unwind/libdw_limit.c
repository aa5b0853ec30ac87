// SPDX-License-Identifier: Apache-2.0
/*
 * Bounds what libdw allocates for one unwind rule. A table may name register 100,000,000, or save
 * its state without end, and libdw has neither a limit nor a hook. So the program defines its own
 * malloc(), which is the C library's except while the calling thread has the limit on.
 */
#include "unwind/rules.h"

/* libdw makes one allocation this small for each entry of a table that has no index. */
#define INDEX_ENTRY_MAX 128
#define STATE_MAX (8 * KIB) /* about 500 registers */
#define STATES_MAX (16 * MIB)

#ifdef UNDER_ASAN
#define PROVIDER "__interceptor_"
#else
#define PROVIDER "__libc_"
#endif

void *libc_malloc(size_t size) __asm__(PROVIDER "malloc");
void *libc_realloc(void *memory, size_t size) __asm__(PROVIDER "realloc");

static __thread struct {
	bool applies;
	size_t used;
} limit;

void libdw_limit_set(bool on)
{
	limit.applies = on;
	limit.used = 0;
}

static bool allows(size_t size)
{
	if (!limit.applies || size <= INDEX_ENTRY_MAX)
		return true;
	limit.used += size;
	return size <= STATE_MAX && limit.used <= STATES_MAX;
}

void *malloc(size_t size)
{
	return allows(size) ? libc_malloc(size) : NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void *realloc(void *memory, size_t size)
{
	return allows(size) ? libc_realloc(memory, size) : NULL;
}
