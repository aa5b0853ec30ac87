/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A set of tasks, given as process trees and cgroups. An empty set matches every task.
 *
 * pp_targets_match() is for the sample path, and the rest is for process context. Trees and cgroups
 * are added under the session's lock while the session is stopped. So the sample path sees a fixed
 * list of cgroups, and a bitmap in which only single bits change.
 */
#ifndef PYROPROF_TARGET_H
#define PYROPROF_TARGET_H

#include <linux/pid_namespace.h>
#include <uapi/pyroprof.h>

struct pp_targets {
	unsigned long *processes; /* a bit for each global process id, or NULL */
	bool has_tree;
	struct cgroup *cgroups[PYROPROF_MAX_CGROUPS];
	unsigned int cgroup_count;
};

int pp_targets_add_tree(struct pp_targets *targets, pid_t pid, struct pid_namespace *namespace);
int pp_targets_add_cgroup(struct pp_targets *targets, unsigned int fd);

/* For a set whose processes change while it is in use. Call pp_targets_follow_forks() first. */
int pp_targets_follow_forks(struct pp_targets *targets);
int pp_targets_set_process(struct pp_targets *targets, pid_t pid, struct pid_namespace *namespace,
			   bool wanted);

size_t pp_targets_memory(const struct pp_targets *targets);

/* Sample path. */
bool pp_targets_match(const struct pp_targets *targets, struct task_struct *task);

/* Call once the sample path has stopped. */
void pp_targets_uninit(struct pp_targets *targets);

#endif
