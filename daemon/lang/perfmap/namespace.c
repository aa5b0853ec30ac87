// SPDX-License-Identifier: Apache-2.0
#include "lang/perfmap/namespace.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/procfs.h"

#define CLOCK_SLACK_NS (2 * NS_PER_SEC)

/* Opens @path in the process's root. Follows no symlink, since an absolute one would escape. */
static int open_within(uint32_t pid, const char *path, struct stat *status)
{
	char *parts = xasprintf("%s", path), *rest = parts;
	char root[32];
	int handle, fd;

	snprintf(root, sizeof(root), "/proc/%u/root", pid);
	handle = open(root, O_PATH | O_CLOEXEC);
	for (const char *part; handle >= 0 && (part = strtok_r(rest, "/", &rest)); handle = fd) {
		fd = openat(handle, part, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		close(handle);
	}
	fd = handle < 0 ? -1 : reopen_regular(handle, status);
	close_fd(&handle);
	free(parts);
	return fd;
}

/* Checks the file's owner and age, since anyone may write to /tmp and pids are reused. */
int namespace_open(struct jit *jit, const char *path, struct stat *status)
{
	int fd = open_within(jit->pid, path, status);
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

static bool is_shown_as(const struct jit *jit, const char *inner)
{
	char *path = xasprintf("/proc/%s/sched", inner), text[64] = "";
	struct stat status;
	int fd = open_within(jit->pid, path, &status);
	const char *id =
		fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, '(') : NULL;

	close_fd(&fd);
	free(path);
	return id && strtoul(id + 1, NULL, 10) == jit->pid;
}

/* Without NSpid, this searches the process's own /proc, where N/sched shows the outer pid. */
pid_t namespace_pid(const struct jit *jit)
{
	char ours[32] = "", theirs[32] = "", path[32];
	pid_t inner = procfs_inner_id((pid_t)jit->pid);
	DIR *directory = NULL;

	snprintf(path, sizeof(path), "/proc/%u/root/proc", jit->pid);
	if (!inner && procfs_link(getpid(), "ns/pid", ours, sizeof(ours)) &&
	    procfs_link((pid_t)jit->pid, "ns/pid", theirs, sizeof(theirs)) &&
	    strcmp(ours, theirs) != 0)
		directory = opendir(path);
	for (const struct dirent *entry;
	     directory && !inner && !jit_is_over_budget(jit) && (entry = readdir(directory));) {
		if (isdigit((unsigned char)*entry->d_name) && is_shown_as(jit, entry->d_name))
			inner = (pid_t)strtol(entry->d_name, NULL, 10);
	}
	if (directory)
		closedir(directory);
	return inner ?: (pid_t)jit->pid;
}
