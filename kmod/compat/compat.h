/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * This directory holds every difference between kernels, and every use of a kernel's internals. The
 * rest of the module is written for the newest kernel. HAVE_NAME is defined if probes/name.c
 * compiles, and a PP_HAS_ macro is 1 or 0 for a feature that a kernel may lack.
 *
 * This header has the small differences that belong to no one subsystem. Its functions are safe on
 * the sample path, except those for lockdown and grace periods, which need process context.
 */
#ifndef PYROPROF_COMPAT_H
#define PYROPROF_COMPAT_H

#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/sched.h>
#include <linux/security.h>
#include <linux/slab.h>

#include "probed.h"

#ifdef HAVE_SPLIT_SCHED_HEADERS
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/sched/task_stack.h>
#endif

/* A broken probe looks like a missing feature, which must never disable the lockdown check. */
#if defined(CONFIG_SECURITY_LOCKDOWN_LSM) && !defined(HAVE_LOCKDOWN)
#error "this kernel has lockdown, but the compile probe for it has failed"
#endif

#if defined(CONFIG_PREEMPT_RT) || defined(CONFIG_PREEMPT_RT_FULL)
#define PP_PREEMPT_RT 1
#else
#define PP_PREEMPT_RT 0
#endif

struct mem_cgroup;
struct netlink_ext_ack;

/* 4.12 added extended acknowledgements. */
#include <linux/netlink.h>
#ifndef NL_SET_ERR_MSG
#define NL_SET_ERR_MSG(extack, text) ((void)(extack))
#endif

/* Added in 4.18. Our counts are too small to overflow. */
#ifndef struct_size
#define struct_size(pointer, member, count) \
	(sizeof(*(pointer)) + (count) * sizeof(*(pointer)->member))
#endif

/* Added in 4.6. */
#ifndef __ro_after_init
#define __ro_after_init
#endif

#ifndef data_race
/* Added in 5.8. RHEL 8's does not compile with a const expression. */
#define data_race(expression) (expression)
#endif

#ifdef HAVE_POLL_T
#define PP_POLL_READABLE (EPOLLIN | EPOLLRDNORM)
#else
#define __poll_t unsigned int
#define PP_POLL_READABLE (POLLIN | POLLRDNORM)
#endif

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, unsigned long flags)
{
	vma->vm_flags |= flags;
}
#endif

/* 6.4 gave vhost's and io_uring's kernel-only threads a common flag. */
#if !defined(PF_USER_WORKER) && defined(PF_IO_WORKER)
#define PF_USER_WORKER PF_IO_WORKER
#elif !defined(PF_USER_WORKER)
#define PF_USER_WORKER 0
#endif

/* wq_has_sleeper(), which before 4.5 was only for sockets. */
static inline bool pp_compat_has_sleeper(wait_queue_head_t *queue)
{
	/* Pairs with the barrier that a waiter has between joining the queue and its check. */
	smp_mb();
	return waitqueue_active(queue); /* ordered by that barrier */
}

/* in_task(), which 4.10 added. A task that has only disabled softirqs is still in task context. */
static inline bool pp_compat_in_task(void)
{
	return !(preempt_count() & (NMI_MASK | HARDIRQ_MASK)) && !in_serving_softirq();
}

/* Vendors' lockdown before 5.4 protects only integrity, which profiling does not affect. */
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

/* Before 3.16, a PMU with no interrupt refused a sampling event itself. */
static inline bool pp_compat_can_interrupt(const struct perf_event *event)
{
#ifdef PERF_PMU_CAP_NO_INTERRUPT
	return !(event->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT);
#else
	return true;
#endif
}

/* In an overflow handler: a tracepoint's record, which the event must ask for, and its size. */
static inline const void *pp_compat_raw_record(const struct perf_sample_data *data, u32 *size)
{
#ifdef HAVE_PERF_RAW_FRAG
	*size = data->raw->frag.size;
	return data->raw->frag.data;
#else
	*size = data->raw->size;
	return data->raw->data;
#endif
}

/* False where a probe has fired on the way into the idle loop or, with nohz_full, user mode. */
static inline bool pp_compat_rcu_is_usable(void)
{
#ifdef HAVE_RCU_WATCHING
	return rcu_is_watching();
#else
	return true;
#endif
}

static inline unsigned int pp_compat_task_state(const struct task_struct *task)
{
#ifdef HAVE_TASK_STATE_RENAMED
	return READ_ONCE(task->__state);
#else
	return READ_ONCE(task->state);
#endif
}

static inline bool pp_compat_task_in_exec(const struct task_struct *task)
{
	/* A waker may be writing another bit field in the same word. */
	return data_race(+task->in_execve);
}

/* Whether fork() has yet to wake @task for the first time. */
static inline bool pp_compat_task_is_new(const struct task_struct *task)
{
#ifdef TASK_NEW
	return pp_compat_task_state(task) == TASK_NEW;
#else
	/* Before 4.8 a new task was TASK_RUNNING, and differed only in never having been queued. */
	return pp_compat_task_state(task) == TASK_RUNNING && !READ_ONCE(task->on_rq) &&
	       !READ_ONCE(task->nvcsw);
#endif
}

/* Makes @work run in a hard interrupt. With PREEMPT_RT, an irq_work otherwise runs in a thread. */
static inline void pp_compat_init_hard_work(struct irq_work *work, void (*run)(struct irq_work *))
{
#ifdef IRQ_WORK_INIT_HARD
	*work = IRQ_WORK_INIT_HARD(run);
#else
	init_irq_work(work, run);
#if PP_PREEMPT_RT
	/* The flags are the first field, but their type differs between kernels. */
	*(unsigned int *)&work->flags = IRQ_WORK_HARD_IRQ;
#endif
#endif
}

/* Waits for all code that is running with preemption or interrupts disabled. */
static inline void pp_compat_synchronize_sched(void)
{
#ifdef HAVE_SYNCHRONIZE_SCHED
	synchronize_sched();
#else
	synchronize_rcu();
#endif
}

#endif
