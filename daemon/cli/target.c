// SPDX-License-Identifier: Apache-2.0
#include "cli/target.h"

#include <fcntl.h>
#include <sys/vfs.h>

#include "base/procfs.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_V1_MAGIC 0x27e0eb
#define CGROUP_V2_MAGIC 0x63677270

static bool select_process(struct source_config *source, pid_t task)
{
	struct procfs_stat stat;

	source->scope = SCOPE_TREE;
	source->pid = procfs_leader(task);
	if (procfs_stat(source->pid, &stat) && !stat.ended)
		return true;
	log_error(
		"cannot profile process %d: no such process is running (find its id with: pgrep NAME)",
		task);
	return false;
}

static int open_cgroup(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;

	if (fd >= 0 && (fstatfs(fd, &system) ||
			(system.f_type != CGROUP_V1_MAGIC && system.f_type != CGROUP_V2_MAGIC)))
		close_fd(&fd);
	return fd;
}

static bool select_cgroup(struct source_config *source, const char *path)
{
	char *under_root = xasprintf(CGROUP_ROOT "/%s", path);

	source->scope = SCOPE_CGROUP;
	source->cgroup_path = path;
	source->cgroup_fd = open_cgroup(path);
	if (source->cgroup_fd < 0 && *path)
		source->cgroup_fd = open_cgroup(under_root);
	free(under_root);
	if (source->cgroup_fd < 0)
		log_error("cannot profile %s: it is no cgroup, there or under " CGROUP_ROOT
			  " (find a process's in /proc/PID/cgroup)",
			  path);
	return source->cgroup_fd >= 0;
}

bool target_select(struct source_config *source, uint64_t pid, const char *cgroup)
{
	return (!pid || select_process(source, (pid_t)pid)) &&
	       (!cgroup || select_cgroup(source, cgroup));
}
