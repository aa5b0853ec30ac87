// SPDX-License-Identifier: Apache-2.0
#include "helper/locate.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/account.h"
#include "model/meta_labels.h"

#define NAMESPACES_MAX 256

struct file_search {
	const struct metadata_query *query;
	struct metadata_files *files;
};

/* The administrator controls the path to a base directory, so links in it are followed. */
static int open_base(const struct file_search *search, const char *base)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	const char *root = search->query->root;

	return *root ? open_in_root(root, base, flags) : open(base, flags);
}

/* Follows no link, and opens only a regular file: merely opening a device or a FIFO has effects. */
static int open_beneath(int base, char *path, uid_t owner)
{
	int handle = dup(base), fd;
	struct stat status;

	for (const char *step; handle >= 0 && (step = strsep(&path, "/"));) {
		int next = strcmp(step, "..")
				   ? openat(handle, step, O_PATH | O_NOFOLLOW | O_CLOEXEC)
				   : -1;

		close(handle);
		handle = next;
	}
	fd = reopen_regular(handle, &status);
	/* A user could make a hard link to a file that is not theirs to read. */
	if (fd >= 0 && owner && status.st_uid != owner)
		close_fd(&fd);
	close_fd(&handle);
	return fd;
}

static void keep(struct file_search *search, enum metadata_format format, int fd)
{
	if (fd >= 0 && search->files->count < METADATA_FILES_MAX)
		search->files->at[search->files->count++] = (struct metadata_file){ format, fd };
	else
		close_fd(&fd);
}

/* Frees @path. */
static void add_file(struct file_search *search, enum metadata_format format, const char *base,
		     char *path)
{
	int directory = open_base(search, base);

	if (directory >= 0)
		keep(search, format, open_beneath(directory, path, search->query->user));
	close_fd(&directory);
	free(path);
}

static void find_bundles(struct file_search *search, const char *base)
{
	int fd = open_base(search, base);
	DIR *namespaces = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!namespaces)
		return;
	for (int i = 0; i < NAMESPACES_MAX && (entry = readdir(namespaces)); i++)
		add_file(search, FORMAT_CONTAINERD, base,
			 xasprintf("%s/%s/config.json", entry->d_name, search->query->id));
	closedir(namespaces);
}

/* Podman lists a container that was run with --rm in the second file. */
static void find_podman(struct file_search *search, const char *base, const char *prefix)
{
	static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs" };

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++) {
		add_file(search, FORMAT_PODMAN, base,
			 xasprintf("%s%s-containers/containers.json", prefix, drivers[i]));
		add_file(search, FORMAT_PODMAN, base,
			 xasprintf("%s%s-containers/volatile-containers.json", prefix, drivers[i]));
	}
}

static void find_docker(struct file_search *search, const char *base, const char *prefix)
{
	add_file(search, FORMAT_DOCKER, base,
		 xasprintf("%scontainers/%s/config.v2.json", prefix, search->query->id));
}

static void find_rootless(struct file_search *search)
{
	struct account account;

	if (!account_find(search->query->root, search->query->user, &account))
		return;
	find_podman(search, account.home, ".local/share/containers/storage/");
	find_docker(search, account.home, ".local/share/docker/");
}

static void find_system_wide(struct file_search *search)
{
	const struct metadata_query *query = search->query;

	if (*query->pod_uid)
		keep(search, FORMAT_POD_LOGS, open_base(search, "/var/log/pods"));
	if (strlen(query->id) == CONTAINER_ID_LENGTH) {
		keep(search, FORMAT_CONTAINER_LOGS, open_base(search, "/var/log/containers"));
		add_file(search, FORMAT_CRIO, "/run/containers/storage",
			 xasprintf("overlay-containers/%s/userdata/config.json", query->id));
	}
	if (*query->id) {
		find_bundles(search, "/run/containerd/io.containerd.runtime.v2.task");
		find_bundles(search, "/run/containerd/io.containerd.runtime.v1.linux");
		find_bundles(search, "/run/k3s/containerd/io.containerd.runtime.v2.task");
		find_bundles(search, "/run/k3s/containerd/io.containerd.runtime.v1.linux");
	}
	if (strlen(query->id) == CONTAINER_ID_LENGTH) {
		/* CRI-O shares Podman's store, and its names there are not for people. */
		if (!*query->pod_uid) {
			find_podman(search, "/var/lib/containers/storage", "");
			find_podman(search, "/run/containers/storage", "");
		}
		find_docker(search, *query->directory ? query->directory : "/var/lib/docker", "");
	}
}

void metadata_find(const struct metadata_query *query, struct metadata_files *files)
{
	struct file_search search = { query, files };

	if (query->from_sidecar)
		add_file(&search, FORMAT_SIDECAR, query->directory,
			 xasprintf("%s.json", query->pod_uid));
	else if (query->user)
		find_rootless(&search);
	else
		find_system_wide(&search);
}

void metadata_close(struct metadata_files *files)
{
	while (files->count)
		close(files->at[--files->count].fd);
}
