// SPDX-License-Identifier: Apache-2.0
#include "helper/locate.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define VDSO_MAX (64 * KIB)
#define PAGEMAP_SHARED (UINT64_C(1) << 61)

/* The copy will serve every process, so it must have no page that this process has modified. */
static bool is_the_kernels(const struct file_locator *locator, size_t size)
{
	uint64_t page_size = getpagesize(), entry = PAGEMAP_SHARED;
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/proc/%u/pagemap", locator->task);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	for (uint64_t at = locator->start; at < locator->start + size && entry & PAGEMAP_SHARED;
	     at += page_size) {
		if (pread(fd, &entry, sizeof(entry), (off_t)(at / page_size * sizeof(entry))) < 0)
			entry = 0;
	}
	close_fd(&fd);
	return entry & PAGEMAP_SHARED;
}

int vdso_copy(const struct file_locator *locator, struct error *error)
{
	struct {
		Elf32_Ehdr header;
		char rest[VDSO_MAX];
	} vdso;
	ssize_t size = (ssize_t)MIN(locator->end - locator->start, VDSO_MAX);
	char path[32];
	int memory, copy = -1;

	snprintf(path, sizeof(path), "/proc/%u/mem", locator->task);
	memory = open(path, O_RDONLY | O_CLOEXEC);
	/* The process may have called exec since the mapping was seen. */
	if (pread(memory, &vdso, size, (off_t)locator->start) != size ||
	    memcmp(vdso.header.e_ident, ELFMAG "\1", SELFMAG + 1) != 0 ||
	    vdso.header.e_machine != ELF_MACHINE_32 || !is_the_kernels(locator, size))
		fail(error, "it cannot be read from its 32-bit process (run as root)");
	else
		copy = scratch_open(error);
	if (copy >= 0 && write(copy, &vdso, size) != size) {
		fail(error,
		     "cannot write a scratch file: %m (free space in /var/tmp, or set TMPDIR)");
		close_fd(&copy);
	}
	close_fd(&memory);
	return copy;
}
