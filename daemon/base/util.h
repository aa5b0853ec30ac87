/* SPDX-License-Identifier: Apache-2.0 */
/* Small functions and macros for any thread. The allocators exit when memory runs out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <sys/types.h>

/* libc's MIN and MAX evaluate a side twice, and shared memory may change between the reads. */
#undef MIN
#undef MAX
#define PICK(a, than, b)                                      \
	({                                                    \
		typeof(1 ? (a) : (b)) sides[] = { a, b };     \
		sides[0] than sides[1] ? sides[0] : sides[1]; \
	})
#define MIN(a, b) PICK(a, <, b)
#define MAX(a, b) PICK(a, >, b)

#define DIGITS "0123456789"

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

#if __GNUC__ * 100 + __GNUC_MINOR__ >= 409 || defined(__clang__)
#define NEVER_NULL __attribute__((returns_nonnull))
#else
#define NEVER_NULL
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

void *xzalloc(size_t size) NEVER_NULL;
void *xreallocarray(void *memory, size_t count, size_t size) NEVER_NULL;
void *xduplicate(const void *bytes, size_t size) NEVER_NULL;
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;

/* Frees *@text and puts a new string there, which may be formatted from the old one. */
void text_replace(char **text, const char *format, ...) PRINTF_LIKE(2);

bool starts_with(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* Whether @text is not empty, and consists only of @letters. */
bool made_of(const char *text, const char *letters);

/* Three-way comparison, for qsort(). */
static inline int compare_u64(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static inline int compare_pids(const void *left, const void *right)
{
	return compare_u64(*(const pid_t *)left, *(const pid_t *)right);
}

/* Closes *@fd unless it is negative, and leaves -1 there. */
void close_fd(int *fd);

/*
 * Opens the file behind an O_PATH @handle for reading, if it is a regular file. A target chooses
 * what its paths lead to, and merely opening a device or a FIFO has effects.
 */
int reopen_regular(int handle, struct stat *status);

/* Maps the whole of a file for reading. Returns NULL if that fails, or if the file is empty. */
void *map_file(int fd, size_t *size);

uint64_t timespec_ns(struct timespec time);
uint64_t clock_ns(clockid_t clock);

/* The clock of every sample and side-band record. */
static inline uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* Binary search: the first @index below @count at which @is_before is false, or else @count. */
/* NOLINTBEGIN(bugprone-macro-parentheses): @index is a name to declare. */
#define bisect(index, count, is_before)                        \
	({                                                     \
		size_t low = 0;                                \
		for (size_t high = (count); low < high;) {     \
			size_t index = low + (high - low) / 2; \
			if (is_before)                         \
				low = index + 1;               \
			else                                   \
				high = index;                  \
		}                                              \
		low;                                           \
	})
/* NOLINTEND(bugprone-macro-parentheses) */
