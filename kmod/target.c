// SPDX-License-Identifier: GPL-2.0-only
#include "target.h"

#include <linux/vmalloc.h>

#include "compat/cgroup.h"
#include "compat/scheduler.h"
#include "compat/tracepoint.h"

#define FORK_TRACEPOINT "sched_process_fork"
#define BITMAP_BYTES (BITS_TO_LONGS(PID_MAX_LIMIT) * sizeof(long))

/*
 * Every new process passes through here before it first runs, and inherits its parent's bit. So an
 * orphan stays in its tree, and a reused id loses its old bit, and no probe on exit is needed.
 */
static void on_fork(void *data, struct task_struct *parent, struct task_struct *child)
{
	struct pp_targets *targets = data;

	if (!thread_group_leader(child))
		return;
	clear_bit(child->tgid, targets->processes);
	/*
	 * Pairs with mark(). If mark_tree() had just set the bit that was cleared above, it marked
	 * the parent first, and the test below sees that.
	 */
	smp_mb__after_atomic();
	if (test_bit(parent->tgid, targets->processes))
		set_bit(child->tgid, targets->processes);
}

int pp_targets_follow_forks(struct pp_targets *targets)
{
	int err;

	check_trace_callback_type_sched_process_fork(on_fork);
	targets->processes = vzalloc(BITMAP_BYTES);
	if (!targets->processes)
		return -ENOMEM;
	err = pp_compat_tracepoint_attach(FORK_TRACEPOINT, on_fork, targets);
	if (err) {
		vfree(targets->processes);
		targets->processes = NULL;
	}
	return err;
}

static void mark(struct pp_targets *targets, struct task_struct *task)
{
	set_bit(task->tgid, targets->processes);
	/* Pairs with on_fork(): a new child is either marked there, or found later in the list. */
	smp_mb__after_atomic();
}

/*
 * The task list has parents before their children, so one pass finds a whole tree. Under RCU, the
 * parent of a listed task stays valid for the pass, even if both have just been released.
 */
static void mark_tree(struct pp_targets *targets, struct task_struct *root)
{
	struct task_struct *task;

	mark(targets, root);
	for_each_process(task) {
		if (test_bit(rcu_dereference(task->real_parent)->tgid, targets->processes))
			mark(targets, task);
	}
}

int pp_targets_add_tree(struct pp_targets *targets, pid_t pid, struct pid_namespace *namespace)
{
	struct task_struct *root;
	int err = targets->processes ? 0 : pp_targets_follow_forks(targets);

	if (err)
		return err;
	rcu_read_lock();
	root = pid_task(find_pid_ns(pid, namespace), PIDTYPE_PID);
	if (!root) {
		err = -ESRCH;
	} else if (pp_compat_task_is_new(root)) {
		/* The task may not have reached on_fork() yet, which would clear its bit. */
		err = -EAGAIN;
	} else {
		mark_tree(targets, root);
		targets->has_tree = true;
	}
	rcu_read_unlock();
	return err;
}

int pp_targets_set_process(struct pp_targets *targets, pid_t pid, struct pid_namespace *namespace,
			   bool wanted)
{
	struct task_struct *task;

	rcu_read_lock();
	task = pid_task(find_pid_ns(pid, namespace), PIDTYPE_PID);
	if (task && wanted)
		mark(targets, task);
	else if (task)
		clear_bit(task->tgid, targets->processes);
	rcu_read_unlock();
	return task ? 0 : -ESRCH;
}

int pp_targets_add_cgroup(struct pp_targets *targets, unsigned int fd)
{
	struct cgroup *cgroup;

	if (targets->cgroup_count == ARRAY_SIZE(targets->cgroups))
		return -ENOSPC;
	cgroup = pp_compat_cgroup_get(fd);
	if (IS_ERR(cgroup))
		return PTR_ERR(cgroup);
	targets->cgroups[targets->cgroup_count++] = cgroup;
	return 0;
}

size_t pp_targets_memory(const struct pp_targets *targets)
{
	return targets->processes ? BITMAP_BYTES : 0;
}

bool pp_targets_match(const struct pp_targets *targets, struct task_struct *task)
{
	bool match = false;
	unsigned int i;

	if (!targets->has_tree && !targets->cgroup_count)
		return true;
	if (targets->has_tree && test_bit(task->tgid, targets->processes))
		return true;

	rcu_read_lock();
	for (i = 0; i < targets->cgroup_count && !match; i++)
		match = pp_compat_cgroup_holds(targets->cgroups[i], task);
	rcu_read_unlock();
	return match;
}

void pp_targets_uninit(struct pp_targets *targets)
{
	if (targets->processes) {
		pp_compat_tracepoint_detach(FORK_TRACEPOINT, on_fork, targets);
		pp_compat_tracepoint_wait();
		vfree(targets->processes);
		targets->processes = NULL;
	}
	while (targets->cgroup_count)
		pp_compat_cgroup_put(targets->cgroups[--targets->cgroup_count]);
}
