/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Every difference between kernels, and every use of a kernel's internals. The rest of the module
 * is written for the newest kernel. A HAVE_ macro is the answer of the probe with that name.
 */
#ifndef PYROPROF_COMPAT_H
#define PYROPROF_COMPAT_H

#include <linux/cgroup.h>
#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/security.h>
#include <linux/tracepoint.h>

#include "probed.h"

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, unsigned long flags)
{
	vma->vm_flags |= flags;
}
#endif

/* 6.4 gave vhost's and io_uring's kernel-only threads a common flag. */
#ifndef PF_USER_WORKER
#define PF_USER_WORKER PF_IO_WORKER
#endif

static inline bool pp_compat_locked_down(void)
{
#ifdef HAVE_LOCKDOWN
	return security_locked_down(LOCKDOWN_PERF);
#else
	return false;
#endif
}

/* In an overflow handler: whether perf is about to stop the counter until a scheduler tick. */
static inline bool pp_compat_throttled(const struct perf_event *event)
{
	return event->hw.interrupts == U64_MAX;
}

/* Whether fork() has yet to wake @task for the first time. */
static inline bool pp_compat_task_is_new(const struct task_struct *task)
{
	return READ_ONCE(task->__state) == TASK_NEW;
}

/* With PREEMPT_RT, irq_work runs in a thread, which may touch the work after irq_work_sync(). */
static inline void pp_compat_wait_for_irq_work_threads(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		synchronize_rcu_tasks();
}

/* Returns NULL if the kernel has no such tracepoint. */
struct tracepoint *pp_compat_find_tracepoint(const char *name);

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
