/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The trigger of waits, which probes the scheduler's tracepoints to time how long threads are
 * blocked or runnable. This header is shared by its three files:
 *
 *   waits.c       records a wait when its thread resumes
 *   open_waits.c  records, on request, the waits that have not ended
 *   contention.c  records waits for the kernel's own locks
 *
 * Each user thread has a slot in a table, keyed by its task, from the session's start or the
 * thread's creation until its last context switch. Slots need no lock of their own, since the
 * scheduler's locks serialise a thread's switches and wake-ups. Functions are for the sample path
 * unless their comment says otherwise.
 */
#ifndef PYROPROF_WAITS_H
#define PYROPROF_WAITS_H

#include <linux/irq_work.h>
#include <linux/sched.h>

#include "slots.h"
#include "triggers/contention.h"
#include "triggers/trigger.h"

/* The sampling threshold of a wait is at least 2 to this power, in nanoseconds. */
#define PP_WAIT_MIN_THRESHOLD_BITS 12

/* A thread's slot. It fills a cache line, so that threads on different CPUs do not share one. */
struct pp_thread {
	/* At most one of these is set. Listing an open wait moves @blocked_at forward. */
	u64 blocked_at, runnable_at;
	u64 blocked_for; /* from the switch out to the wake-up */
	unsigned long switches; /* the times above are valid only while the task has this count */

	/* For contention.c. Only the thread itself changes these, unless it is kept asleep. */
	void *lock; /* the outermost kernel lock that it is waiting for */
	u64 lock_at;
	bool in_spinlock; /* it also waits for a spinlock inside @lock, at the same address */
	u8 deferred; /* how many of its sampled lock waits have yet to be recorded */
} __aligned(64);

struct pp_tracepoint_probe {
	const char *name;
	void *function;
};

struct pp_waits {
	struct pp_trigger trigger;
	struct pp_slots threads;
	unsigned int probe_count; /* how many of the scheduler's probes are attached */
	bool armed; /* while this is false, the probes only clean up */
	struct pp_contention contention;

	/*
	 * Where LIST_WAITS resumes after EAGAIN. A reference is held on both tasks, unless
	 * @next_process is NULL.
	 */
	struct task_struct *next_process, *next_thread;
	u64 listed_until;
};

/* One type of wait on one CPU. */
struct pp_wait_sampling {
	struct pp_budget budget;
	u64 size, weight; /* of the wait chosen at the last switch; @weight is 0 if none was */
};

/*
 * A switch chooses which of the incoming thread's waits to sample, but that thread's user stack can
 * be read only after the switch. So the switch leaves its choice here, and queues @work.
 */
struct pp_waits_cpu {
	struct pp_cpu *cpu;
	struct pp_waits *waits;
	struct irq_work work;
	struct task_struct *chosen_task; /* never dereferenced; NULL if no wait is chosen */
	u32 chosen_flags;
	struct pp_wait_sampling block, mutex, runqueue; /* contention.c shares @mutex's budget */
	struct pp_contention_cpu contention;
};

static inline struct pp_waits *pp_waits_of(struct pp_trigger *trigger)
{
	return container_of(trigger, struct pp_waits, trigger);
}

static inline struct pp_cost __percpu *pp_waits_costs(const struct pp_waits *waits)
{
	return waits->trigger.sampler->costs;
}

/* Returns @task's slot; or NULL if it has none, its CPU is excluded, or @waits is not armed. */
struct pp_thread *pp_waits_thread(struct pp_waits *waits, struct task_struct *task);

/* The PYROPROF_SAMPLE_ flags for @task's present wait. @task is current, or cannot run. */
u32 pp_waits_flags(struct pp_sampler *sampler, struct task_struct *task);

/* Whether the probes saw @task's last switch. They ignore switches on excluded CPUs. */
static inline bool pp_thread_is_up_to_date(const struct pp_thread *thread,
					   const struct task_struct *task)
{
	return thread->switches == task->nvcsw + task->nivcsw;
}

static inline u64 pp_time_since(u64 then, u64 now)
{
	return then && now > then ? now - then : 0;
}

/* Process context, under the session's lock. Runs LIST_WAITS, or abandons an unfinished one. */
int pp_waits_list(struct pp_waits *waits, u64 until);
void pp_waits_end_list(struct pp_waits *waits);

#endif
