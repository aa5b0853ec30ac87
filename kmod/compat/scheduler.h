/* SPDX-License-Identifier: GPL-2.0-only */
/* The tracepoints of the scheduler and of locks, and the state of another task. */
#ifndef PYROPROF_COMPAT_SCHEDULER_H
#define PYROPROF_COMPAT_SCHEDULER_H

/* First, since futex.h does not include all that it needs with PREEMPT_RT. */
#include "compat/compat.h"

#include <linux/futex.h>
#include <linux/irq_work.h>
#include <linux/sizes.h>
#include <linux/unistd.h>
#include <asm/syscall.h>
#include <trace/events/sched.h>

/* The state that a switch passes may be stale: a wake-up can come while the next task is picked. */
#if defined(HAVE_SWITCH_STATE)
#define PP_SWITCH_PARAMETERS \
	bool preempt, struct task_struct *prev, struct task_struct *next, unsigned int state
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

/* Registration by name takes any pointer, so this has the compiler compare the prototypes. */
#define PP_CHECK_PROBES(on_switch, on_wakeup, on_begin, on_end)        \
	do {                                                           \
		check_trace_callback_type_sched_switch(on_switch);     \
		check_trace_callback_type_sched_wakeup(on_wakeup);     \
		check_trace_callback_type_sched_wakeup_new(on_wakeup); \
		check_trace_callback_type_contention_begin(on_begin);  \
		check_trace_callback_type_contention_end(on_end);      \
	} while (0)

/* 5.14. */
#ifndef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13
#endif

/* With PREEMPT_RT, other work runs in a thread. */
static inline void pp_compat_init_hard_work(struct irq_work *work, void (*run)(struct irq_work *))
{
#ifdef IRQ_WORK_INIT_HARD
	*work = IRQ_WORK_INIT_HARD(run);
#else
	init_irq_work(work, run);
#if defined(CONFIG_PREEMPT_RT) || defined(CONFIG_PREEMPT_RT_FULL)
	/* The flags come first, whatever their type. */
	*(unsigned int *)&work->flags = IRQ_WORK_HARD_IRQ;
#endif
#endif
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
 * Whether @task has wholly switched out, and cannot run before it is woken. The caller holds its
 * pi_lock. The reads are in the order that try_to_wake_up() makes them.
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
	/* The same, for the switch out. */
	smp_rmb();
#ifdef CONFIG_SMP
	/* Pairs with the release at the end of the switch, after which its stack is at rest. */
	if (smp_load_acquire(&task->on_cpu))
		return false;
#endif
	/* It ran until a moment ago, and may have made its last switch since the first read. */
	return !READ_ONCE(task->exit_state) && pp_compat_task_state(task) == state;
}

#endif
