// SPDX-License-Identifier: Apache-2.0
#include "lang/perfmap/open_map.h"

#include <unistd.h>

#include "base/procfs.h"
#include "process/namespace.h"

#define CLOCK_SLACK_NS (2 * NS_PER_SEC)

/* Checks the file's owner and age, since anyone may write to /tmp and pids are reused. */
int open_map(struct jit *jit, const char *path, struct stat *status)
{
	int fd = namespace_open((pid_t)jit->pid, path, status);
	struct procfs_birth process;
	uint64_t written, age;

	if (fd < 0 || !procfs_birth((pid_t)jit->pid, &process)) {
		close_fd(&fd);
		return -1;
	}
	written = timespec_ns(status->st_mtim);
	age = clock_ns(CLOCK_BOOTTIME) - process.started_at;
	if (status->st_uid && status->st_uid != procfs_uid((pid_t)jit->pid))
		fail(&jit->problem, "%s is not used: its owner, %u, is another user", path,
		     status->st_uid);
	else if (written + age + CLOCK_SLACK_NS < clock_ns(CLOCK_REALTIME))
		fail(&jit->problem, "%s is not used: it is older than the process", path);
	else
		return fd;
	close(fd);
	return -1;
}
