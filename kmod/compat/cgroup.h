/* SPDX-License-Identifier: GPL-2.0-only */
/* What the module needs of cgroups, which the kernel offers no interface for. */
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

/* Takes a reference on the cgroup whose directory @fd is. cgroup_get_from_fd() refuses v1. */
struct cgroup *pp_compat_cgroup_get(unsigned int fd);

/* Whether @task is in @cgroup or below it. The caller holds the RCU read lock. Any context. */
bool pp_compat_cgroup_holds(struct cgroup *cgroup, struct task_struct *task);

/*
 * The cgroup that says the most about @task, and an id that no other has had. The caller holds the
 * RCU read lock. Any context. Without cgroups, NULL and 0.
 */
struct cgroup *pp_compat_task_cgroup(struct task_struct *task, u64 *id);

/* Any context, under RCU. */
bool pp_compat_cgroup_tryget(struct cgroup *cgroup);
void pp_compat_cgroup_put(struct cgroup *cgroup);

/* Writes as much of the path as fits. Returns whether the cgroup still has its directory. */
bool pp_compat_cgroup_describe(struct cgroup *cgroup, char *path, size_t size);

#endif
