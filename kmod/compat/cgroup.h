/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cgroup operations that the kernel has no exported interface for. Process context, unless a
 * function's comment says otherwise.
 */
#ifndef PYROPROF_COMPAT_CGROUP_H
#define PYROPROF_COMPAT_CGROUP_H

#include <linux/cgroup.h>

#include "compat/compat.h"

#if defined(CONFIG_CGROUPS) && (defined(HAVE_CGROUP_V2) || defined(HAVE_CGROUP_DENTRY))
#define PP_HAS_CGROUPS 1
#else
#define PP_HAS_CGROUPS 0
#endif

struct cgroup;

/* Returns a reference to the cgroup of directory @fd. cgroup_get_from_fd() would refuse v1. */
struct cgroup *pp_compat_cgroup_get(unsigned int fd);

/* Whether @task is in @cgroup or below it. The caller holds the RCU read lock. Any context. */
bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task);

/*
 * Returns @task's deepest cgroup in any hierarchy, and stores an id that no other cgroup has had.
 * Without cgroups, those are NULL and 0. The caller holds the RCU read lock. Any context.
 */
struct cgroup *pp_compat_task_cgroup(struct task_struct *task, u64 *id);

/* Taking a reference is safe in any context, under RCU. Dropping one is not. */
bool pp_compat_cgroup_tryget(struct cgroup *cgroup);
void pp_compat_cgroup_put(struct cgroup *cgroup);

/* Writes as much of the path as fits. Returns whether the cgroup still has its directory. */
bool pp_compat_cgroup_describe(struct cgroup *cgroup, char *path, size_t size);

#endif
