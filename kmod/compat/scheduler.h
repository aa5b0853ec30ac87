/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Differences in the tracepoints of the scheduler and of locks, and ways to inspect another task.
 * Each function says what its caller must hold. None of them sleeps, except on task_lock() with
 * PREEMPT_RT.
 */
#ifndef PYROPROF_COMPAT_SCHEDULER_H
#define PYROPROF_COMPAT_SCHEDULER_H

/* First, since futex.h does not include all that it needs with PREEMPT_RT. */
#include "compat/compat.h"

#include <linux/futex.h>
#include <linux/sizes.h>
#include <linux/unistd.h>
#include <asm/syscall.h>
#include <trace/events/sched.h>

/* @prev_state is not used, as it may be stale: a wake-up can come while the next task is picked. */
#if defined(HAVE_SWITCH_STATE)
#define PP_SWITCH_PARAMETERS \
	bool preempt, struct task_struct *prev, struct task_struct *next, unsigned int prev_state
#elif defined(HAVE_SWITCH_PREEMPT)
#define PP_SWITCH_PARAMETERS bool preempt, struct task_struct *prev, struct task_struct *next
#else
#define PP_SWITCH_PARAMETERS struct task_struct *prev, struct task_struct *next
#define PP_SWITCH_LEAVES_RUNNABLE (prev->on_rq)
#endif

#ifndef PP_SWITCH_LEAVES_RUNNABLE
#define PP_SWITCH_LEAVES_RUNNABLE (preempt || pp_compat_task_state(prev) == TASK_RUNNING)
#endif

#ifdef HAVE_WAKEUP_SUCCESS
#define PP_WAKEUP_PARAMETERS struct task_struct *task, int success
#else
#define PP_WAKEUP_PARAMETERS struct task_struct *task
#endif

#ifdef HAVE_EXIT_GROUP_DEAD
#define PP_EXIT_PARAMETERS struct task_struct *task, bool group_dead
#else
#define PP_EXIT_PARAMETERS struct task_struct *task
#endif

#if defined(HAVE_CONTENTION) && defined(CONFIG_TRACEPOINTS)
#include <trace/events/lock.h>
#define PP_HAS_CONTENTION 1
#else
#define PP_HAS_CONTENTION 0
#define LCB_F_SPIN 1
#define check_trace_callback_type_contention_begin(probe) ((void)0)
#define check_trace_callback_type_contention_end(probe) ((void)0)
#endif

/* Added in 5.14. */
#ifndef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13
#endif

/*
 * Under RCU: whether a walk of the task list can resume from @process, to which the caller has held
 * a reference since an earlier walk. It is no longer listed if it has been reaped, or if another of
 * its threads has called exec() and taken its place.
 */
static inline bool pp_compat_process_is_listed(struct task_struct *process)
{
	/* An exec may be changing the leader. Either answer is safe under RCU. */
	return pid_alive(process) && data_race(thread_group_leader(process));
}

/* Under RCU: one step of for_each_process_thread(), from init_task. Returns false at the end. */
static inline bool pp_compat_next_thread(struct task_struct **process, struct task_struct **task)
{
	struct list_head *next = &(*task)->thread_node;

	for (;;) {
		next = rcu_dereference(list_next_rcu(next));
		if (next != &(*process)->signal->thread_head)
			break;
		*process = next_task(*process);
		if (*process == &init_task)
			return false;
		next = &(*process)->signal->thread_head;
	}
	*task = list_entry(next, struct task_struct, thread_node);
	return true;
}

/* Process context. Whether any task holds the mmap lock of @task at this moment. */
static inline bool pp_compat_mm_is_locked(struct task_struct *task)
{
	bool locked;

	task_lock(task);
#ifdef HAVE_MMAP_LOCK
	locked = task->mm && rwsem_is_locked(&task->mm->mmap_lock);
#else
	locked = task->mm && rwsem_is_locked(&task->mm->mmap_sem);
#endif
	task_unlock(task);
	return locked;
}

static inline bool pp_compat_task_is_runnable(struct task_struct *task)
{
#ifdef HAVE_DELAYED_DEQUEUE
	return READ_ONCE(task->on_rq) && !READ_ONCE(task->se.sched_delayed);
#else
	return READ_ONCE(task->on_rq);
#endif
}

/*
 * Whether @task has completely switched out, and cannot run until it is woken. The caller holds its
 * pi_lock. The reads are in the same order as those of try_to_wake_up().
 */
static inline bool pp_compat_task_is_asleep(struct task_struct *task)
{
	unsigned int state = pp_compat_task_state(task);

	if (state == TASK_RUNNING || state & (TASK_WAKING | TASK_DEAD) ||
	    pp_compat_task_is_new(task))
		return false;
	/* Pairs with the barrier between the switch in and the task's change of its state. */
	smp_rmb();
	if (pp_compat_task_is_runnable(task))
		return false;
	/* Pairs with the corresponding barrier in the switch out. */
	smp_rmb();
#ifdef CONFIG_SMP
	/* Pairs with the release at the end of the switch, after which the stack is not in use. */
	if (smp_load_acquire(&task->on_cpu))
		return false;
#endif
	/* The task ran until just now, and may have exited since its state was first read. */
	return !READ_ONCE(task->exit_state) && pp_compat_task_state(task) == state;
}

#endif
