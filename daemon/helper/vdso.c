// SPDX-License-Identifier: Apache-2.0
#include "helper/locate.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/procfs.h"

#define VDSO_MAX (64 * KIB)
#define PAGEMAP_SHARED (UINT64_C(1) << 61)
#define ARCH_MAP_VDSO_32 0x2002 /* from Linux 4.9, with CONFIG_CHECKPOINT_RESTORE */

struct vdso {
	ssize_t size;
	union {
		Elf32_Ehdr header;
		char bytes[VDSO_MAX];
	};
};

#ifdef __x86_64__
static void unmap_vdso(void *context, const struct map_entry *mapped, bool executable)
{
	(void)context;
	(void)executable;
	if (!strcmp(mapped->path, "[vdso]") || starts_with(mapped->path, "[vvar")) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is from our own maps */
		munmap((void *)mapped->start, mapped->end - mapped->start);
	}
}

static void keep_vdso(void *context, const struct map_entry *mapped, bool executable)
{
	struct vdso *vdso = context;
	size_t size = MIN(mapped->end - mapped->start, VDSO_MAX);

	if (executable && !strcmp(mapped->path, "[vdso]")) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is from our own maps */
		memcpy(vdso->bytes, (const void *)mapped->start, size);
		vdso->size = (ssize_t)size;
	}
}
#endif

/* A process has only one vDSO, so a child gives up its own. @vdso is in shared memory. */
static bool read_from_kernel(struct vdso *vdso)
{
#ifdef __x86_64__
	pid_t child = fork();

	if (!child) {
		procfs_maps(getpid(), unmap_vdso, NULL);
		if (syscall(SYS_arch_prctl, ARCH_MAP_VDSO_32, 0L) > 0)
			procfs_maps(getpid(), keep_vdso, vdso);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, NULL, 0);
#endif
	return vdso->size;
}

/* The copy will serve every process, so it must have no page that this process has modified. */
static bool is_the_kernels(const struct file_locator *locator, size_t size)
{
	uint64_t page_size = getpagesize(), entry = PAGEMAP_SHARED;
	int fd = procfs_open((pid_t)locator->task, "pagemap");

	for (uint64_t at = locator->start; at < locator->start + size && entry & PAGEMAP_SHARED;
	     at += page_size) {
		if (pread(fd, &entry, sizeof(entry), (off_t)(at / page_size * sizeof(entry))) < 0)
			entry = 0;
	}
	close_fd(&fd);
	return entry & PAGEMAP_SHARED;
}

/*
 * This fails on kernels where a read of another process's page gives that process its own copy,
 * such as the stable releases of 5.4. Those have ARCH_MAP_VDSO_32.
 */
static bool read_from_process(struct vdso *vdso, const struct file_locator *locator)
{
	int memory = procfs_open((pid_t)locator->task, "mem");
	bool is_whole;

	vdso->size = (ssize_t)MIN(locator->end - locator->start, VDSO_MAX);
	is_whole = pread(memory, vdso->bytes, vdso->size, (off_t)locator->start) == vdso->size;
	close_fd(&memory);
	/* The process may have called exec since the mapping was seen. */
	return is_whole && !memcmp(vdso->header.e_ident, ELFMAG "\1", SELFMAG + 1) &&
	       vdso->header.e_machine == ELF_MACHINE_32 && is_the_kernels(locator, vdso->size);
}

int vdso_copy(const struct file_locator *locator, struct error *error)
{
	struct vdso *vdso = mmap(NULL, sizeof(*vdso), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int copy = -1;

	if (vdso == MAP_FAILED) {
		fail(error, "there is no memory for a copy of it: %m");
		return -1;
	}
	if (read_from_kernel(vdso) || read_from_process(vdso, locator))
		copy = scratch_open(error);
	else
		fail(error, "it cannot be read from its 32-bit process (run as root)");
	if (copy >= 0 && write(copy, vdso->bytes, vdso->size) != vdso->size) {
		fail(error,
		     "cannot write a scratch file: %m (free space in /var/tmp, or set TMPDIR)");
		close_fd(&copy);
	}
	munmap(vdso, sizeof(*vdso));
	return copy;
}
