// SPDX-License-Identifier: Apache-2.0
#include <dirent.h>
#include <fcntl.h>

#include "base/table.h"
#include "source/source.h"

static void add_descendants(const struct source_config *config, pid_list *pids)
{
	pid_list all = { 0 }, parents = { 0 };
	struct table found = { 0 };
	size_t before;

	procfs_processes(&all);
	vec_for_each(pid, &all) {
		struct procfs_stat stat;

		vec_push(&parents, procfs_stat(*pid, &stat) ? stat.parent : 0);
	}
	table_put(&found, &config->pid, sizeof(pid_t), &found);
	vec_for_each(root, &config->more_pids)
		table_put(&found, root, sizeof(pid_t), &found);
	/* Ids wrap, so a child can be listed before its parent. */
	do {
		before = found.count;
		for (size_t i = 0; i < all.len; i++) {
			if (table_get(&found, &parents.at[i], sizeof(pid_t)) &&
			    !table_get(&found, &all.at[i], sizeof(pid_t))) {
				table_put(&found, &all.at[i], sizeof(pid_t), &all.at[i]);
				vec_push(pids, all.at[i]);
			}
		}
	} while (found.count != before);
	table_free(&found);
	vec_free(&parents);
	vec_free(&all);
}

void scope_list(const struct source_config *config, pid_list *pids)
{
	if (config->scope == SCOPE_HOST || config->scope == SCOPE_CGROUP)
		procfs_processes(pids);
	else
		vec_push(pids, config->pid);
	if (config->scope == SCOPE_TREE) {
		vec_append(pids, config->more_pids.at, config->more_pids.len);
		add_descendants(config, pids);
	}
}

void scope_list_threads(const struct source_config *config, pid_list *tids)
{
	pid_list pids = { 0 };

	scope_list(config, &pids);
	vec_for_each(pid, &pids)
		procfs_threads(*pid, tids);
	vec_free(&pids);
}

static bool read_threads(int cgroup, const char *name, pid_list *tids)
{
	int fd = openat(cgroup, name, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char line[32];

	if (!file) {
		close_fd(&fd);
		return false;
	}
	while (fgets(line, sizeof(line), file))
		vec_push(tids, (pid_t)strtol(line, NULL, 10));
	fclose(file);
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level holds a descriptor, which bounds the depth. */
void scope_list_cgroup(int parent, const char *name, pid_list *tids)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!directory) {
		close_fd(&fd);
		return;
	}
	if (!read_threads(fd, "cgroup.threads", tids))
		read_threads(fd, "tasks", tids);
	while ((entry = readdir(directory))) {
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			scope_list_cgroup(fd, entry->d_name, tids);
	}
	closedir(directory);
}

static bool has_ended(pid_t pid)
{
	struct procfs_stat stat;

	return !procfs_stat(pid, &stat) || stat.ended;
}

bool scope_has_ended(const struct source_config *config)
{
	if (config->scope != SCOPE_TREE || !has_ended(config->pid))
		return false;
	vec_for_each(pid, &config->more_pids) {
		if (!has_ended(*pid))
			return false;
	}
	return true;
}
