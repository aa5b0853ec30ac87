// SPDX-License-Identifier: Apache-2.0
#include "process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/procfs.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)

#define SWAP_INS_PER_SECOND 256
#define SWAP_IN_BURST 1024

/* Tries both ids: an exited leader has no memory, and any other thread may have gone. */
void process_memory_open(struct process_memory *memory, uint32_t pid, uint32_t task)
{
	const pid_t ids[] = { (pid_t)task, (pid_t)pid };

	memory->pid = pid;
	memory->task = task;
	for (size_t i = 0; i < ARRAY_SIZE(ids) && !memory->is_open; i++) {
		memory->mem = procfs_open(ids[i], "mem");
		memory->is_open = memory->mem >= 0;
		memory->pagemap = memory->is_open ? procfs_open(ids[i], "pagemap") : -1;
	}
}

void process_memory_close(struct process_memory *memory)
{
	if (!memory->is_open)
		return;
	close_fd(&memory->mem);
	close_fd(&memory->pagemap);
	memory->is_open = false;
}

static bool may_swap_in(void)
{
	static uint64_t repaid_at; /* a token bucket: the time at which it will be full again */
	const uint64_t cost = NS_PER_SEC / SWAP_INS_PER_SECOND, now = now_ns();
	uint64_t before = __atomic_load_n(&repaid_at, __ATOMIC_RELAXED);

	do {
		if (before > now + SWAP_IN_BURST * cost)
			return false;
	} while (!__atomic_compare_exchange_n(&repaid_at, &before, MAX(before, now) + cost, true,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	return true;
}

static bool read_absent(const struct process_memory *memory, void *to, uint64_t from, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is the other process's address */
	const struct iovec ours = { to, size }, theirs = { (void *)from, size };

	return process_vm_readv((pid_t)memory->task, &ours, 1, &theirs, 1, 0) > 0 ||
	       process_vm_readv((pid_t)memory->pid, &ours, 1, &theirs, 1, 0) > 0;
}

/*
 * /proc/PID/mem would read a device's registers, which pagemap shows as absent. process_vm_readv()
 * refuses those, but takes NUMA hint faults, which could move a present page to our node.
 * pagemap gives nothing once the address space has gone, so a reused pid is never read.
 */
static bool read_in_page(const struct process_memory *memory, void *to, uint64_t from, size_t size,
			 bool *was_swapped)
{
	off_t offset = (off_t)(from / getpagesize() * sizeof(uint64_t));
	uint64_t entry = 0;

	if (memory->pagemap >= 0 && pread(memory->pagemap, &entry, sizeof(entry), offset) <= 0)
		return false;
	if (!(entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)))
		return read_absent(memory, to, from, size);
	if (entry & PAGEMAP_SWAPPED && !may_swap_in())
		return false;
	if (entry & PAGEMAP_SWAPPED && was_swapped)
		*was_swapped = true;
	return pread(memory->mem, to, size, (off_t)from) == (ssize_t)size;
}

size_t process_memory_read(const struct process_memory *memory, void *to, uint64_t from,
			   size_t size, bool *was_swapped)
{
	size_t done = 0, page = getpagesize();

	while (memory->is_open && done < size) {
		size_t length = MIN(size - done, page - (from + done) % page);

		if (!read_in_page(memory, (char *)to + done, from + done, length, was_swapped))
			break;
		done += length;
	}
	return done;
}

static bool is_numa_balancing(void)
{
	static uint64_t checked_at;
	static bool is_on = true;
	uint64_t now = now_ns();

	if (now - __atomic_load_n(&checked_at, __ATOMIC_RELAXED) > NS_PER_SEC) {
		int fd = open("/proc/sys/kernel/numa_balancing", O_RDONLY | O_CLOEXEC);
		char mode = fd < 0 && errno == ENOENT ? '0' : '1';

		if (fd >= 0)
			(void)!read(fd, &mode, 1);
		close_fd(&fd);
		__atomic_store_n(&is_on, mode != '0', __ATOMIC_RELAXED);
		__atomic_store_n(&checked_at, now, __ATOMIC_RELAXED);
	}
	return __atomic_load_n(&is_on, __ATOMIC_RELAXED);
}

size_t process_memory_read_again(const struct process_memory *memory, const struct iovec *ours,
				 const struct iovec *theirs, size_t count)
{
	ssize_t size;
	uint64_t entry;

	if (!count || !memory->is_open || is_numa_balancing())
		return 0;
	size = process_vm_readv((pid_t)memory->pid, ours, count, theirs, count, 0);
	/* If the address space has gone, the bytes may be another program's. */
	if (size <= 0 || pread(memory->pagemap, &entry, sizeof(entry), 0) <= 0)
		return 0;
	return size / getpagesize();
}
