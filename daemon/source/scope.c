// SPDX-License-Identifier: Apache-2.0
#include "base/table.h"
#include "source/source.h"

static void add_descendants(pid_t root, pid_list *pids)
{
	pid_list all = { 0 }, parents = { 0 };
	struct table found = { 0 };
	size_t before;

	procfs_processes(&all);
	vec_for_each(pid, &all) {
		struct procfs_stat stat;

		vec_push(&parents, procfs_stat(*pid, &stat) ? stat.parent : 0);
	}
	table_put(&found, &root, sizeof(root), &root);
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
	if (config->scope == SCOPE_TREE)
		add_descendants(config->pid, pids);
}

void scope_list_threads(const struct source_config *config, pid_list *tids)
{
	pid_list pids = { 0 };

	scope_list(config, &pids);
	vec_for_each(pid, &pids)
		procfs_threads(*pid, tids);
	vec_free(&pids);
}
