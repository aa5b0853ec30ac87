// SPDX-License-Identifier: Apache-2.0
#include "process/namespace.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/procfs.h"

int namespace_open(pid_t pid, const char *path, struct stat *status)
{
	char *parts = xasprintf("%s", path), *rest = parts;
	char root[32];
	int handle, fd;

	snprintf(root, sizeof(root), "/proc/%d/root", pid);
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

static bool is_shown_as(pid_t pid, const char *inner)
{
	char *path = xasprintf("/proc/%s/sched", inner), text[64] = "";
	struct stat status;
	int fd = namespace_open(pid, path, &status);
	const char *id =
		fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, '(') : NULL;

	close_fd(&fd);
	free(path);
	return id && strtol(id + 1, NULL, 10) == pid;
}

/* Without NSpid, this searches the process's own /proc, where N/sched shows the outer pid. */
pid_t namespace_pid(pid_t pid, uint64_t deadline)
{
	char ours[32] = "", theirs[32] = "", mounted[32] = "", path[32];
	pid_t inner = procfs_inner_id(pid);
	DIR *directory;

	if (inner || !procfs_link(getpid(), "ns/pid", ours, sizeof(ours)) ||
	    !procfs_link(pid, "ns/pid", theirs, sizeof(theirs)) || !strcmp(ours, theirs))
		return inner ?: pid;
	/* The /proc that it sees may be another namespace's. */
	procfs_link(pid, "root/proc/1/ns/pid", mounted, sizeof(mounted));
	if (strcmp(mounted, theirs) != 0)
		return 0;
	snprintf(path, sizeof(path), "/proc/%d/root/proc", pid);
	directory = opendir(path);
	for (const struct dirent *entry;
	     directory && !inner && now_ns() < deadline && (entry = readdir(directory));) {
		if (isdigit((unsigned char)*entry->d_name) && is_shown_as(pid, entry->d_name))
			inner = (pid_t)strtol(entry->d_name, NULL, 10);
	}
	if (directory)
		closedir(directory);
	return inner;
}
