/* SPDX-License-Identifier: Apache-2.0 */
/* Reads /proc. A process that has gone, or is hidden, gives false or nothing. Any thread. */
#pragma once

#include "base/vec.h"
#include "source/source.h"

typedef VEC(pid_t) pid_list;

struct procfs_stat {
	char comm[COMM_SIZE];
	pid_t parent;
	bool kernel_thread;
	bool ended; /* a zombie with no thread left */
};

/* @task may be a thread. */
bool procfs_stat(pid_t task, struct procfs_stat *stat);

/* These append. */
void procfs_processes(pid_list *pids);
void procfs_threads(pid_t pid, pid_list *tids);

/* The processes that @config selects now. For a cgroup, any process may join, so that is all. */
void procfs_scope(const struct source_config *config, pid_list *pids);

/* Calls @visit for each mapping, from the lowest up. */
typedef void procfs_visitor(void *context, const struct mapped *mapped, bool executable);
bool procfs_maps(pid_t pid, procfs_visitor *visit, void *context);

/* The process that @task is a thread of, or 0. */
pid_t procfs_leader(pid_t task);

/* The number that a file such as a sysctl holds, or 0. */
long procfs_number(const char *path);
