// SPDX-License-Identifier: Apache-2.0
/*
 * On overlayfs and btrfs, stat, /proc and perf may each give a different device and inode for one
 * file, depending on the kernel. So if stat disagrees with a mapping's id, we map the file too, and
 * ask the interface that reported the target's mapping about ours.
 */
#include "helper/locate.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/procfs.h"
#include "source/sideband.h"

#define PROBE_RING_PAGES 4 /* a record holds a path */

struct own_mapping {
	uint64_t address;
	struct file_id id;
};

static void note_mapping(void *context, const struct map_entry *mapped, bool executable)
{
	struct own_mapping *probe = context;

	(void)executable;
	if (mapped->start == probe->address)
		probe->id = mapped->id;
}

static struct file_id ask_proc(int fd)
{
	void *map = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	struct own_mapping probe = { .address = (uintptr_t)map };

	if (map != MAP_FAILED) {
		procfs_maps(getpid(), note_mapping, &probe);
		munmap(map, 1);
	}
	return probe.id;
}

static struct file_id ask_perf(int fd)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap_data = 1,
		.mmap2 = 1,
	};
	size_t page = getpagesize(), size = (1 + PROBE_RING_PAGES) * page;
	int event = perf_event_open(&attr, 0, -1, 0);
	char *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
	struct file_id id = { 0 };

	if (ring != MAP_FAILED) {
		const struct perf_event_header *header = (void *)(ring + page);
		struct reader body;

		ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
		munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0), 1);
		body = reader_of(header + 1, header->size);
		if (header->type == PERF_RECORD_MMAP2)
			id = sideband_read_mmap(&body).id;
		munmap(ring, size);
	}
	close_fd(&event);
	return id;
}

bool same_file(int fd, const struct stat *status, const struct file_id *id)
{
	struct file_id seen;
	long generation = 0;

	if (status->st_ino == id->inode && status->st_dev == makedev(id->major, id->minor) &&
	    (!id->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) ||
	     (uint32_t)generation == id->generation))
		return true;
	seen = id->from_proc ? ask_proc(fd) : ask_perf(fd);
	return !memcmp(&seen, id, sizeof(seen));
}
