// SPDX-License-Identifier: Apache-2.0
#include "base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"

static void *checked(void *memory)
{
	if (!memory) {
		log_error("out of memory");
		_exit(EXIT_FAILURE);
	}
	return memory;
}

void *xzalloc(size_t size)
{
	return checked(calloc(1, MAX(size, 1)));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	if (size && count > SIZE_MAX / size)
		return checked(NULL);
	return checked(realloc(memory, MAX(count * size, 1)));
}

void *xduplicate(const void *bytes, size_t size)
{
	void *copy = xreallocarray(NULL, size, 1);

	return size ? memcpy(copy, bytes, size) : copy;
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return checked(text);
}

void text_replace(char **text, const char *format, ...)
{
	char *old = *text;
	va_list args;

	va_start(args, format);
	if (vasprintf(text, format, args) < 0)
		*text = checked(NULL);
	va_end(args);
	free(old);
}

bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool made_of(const char *text, const char *letters)
{
	return *text && !text[strspn(text, letters)];
}

bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && !strcmp(text + length - tail, suffix);
}

void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void *map_file(int fd, size_t *size)
{
	off_t end = lseek(fd, 0, SEEK_END);
	void *map = end > 0 ? mmap(NULL, end, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;

	*size = map == MAP_FAILED ? 0 : end;
	return *size ? map : NULL;
}

uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return timespec_ns(time);
}

int reopen_regular(int handle, struct stat *status)
{
	char path[32];

	if (fstat(handle, status) || !S_ISREG(status->st_mode)) {
		errno = ENOENT;
		return -1;
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}
