/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The triggers of waits: the scheduler's tracepoints. contention.c adds those of kernel locks.
 *
 * Each user thread has a slot, keyed by its task, from the start or its birth to its last switch.
 * The scheduler's own locks order a thread's switches and wake-ups, and so the changes to its slot.
 */
#ifndef PYROPROF_WAITS_H
#define PYROPROF_WAITS_H

#include <linux/irq_work.h>
#include <linux/sched.h>
#include <uapi/pyroprof.h>

#include "slots.h"

#define PP_WAIT_MIN_THRESHOLD_BITS 12 /* the lowest bar, in nanoseconds */

struct pp_session;

/* Each has a cache line to itself. */
struct pp_thread {
	/* At most one is set. The first also moves on when the wait is listed. */
	u64 blocked_at, runnable_at;
	u64 blocked_for; /* until the wake-up */
	unsigned long switches; /* those three hold only while the task's count is still this */

	/* For contention.c, in the thread itself: the outermost kernel lock that it waits for. */
	void *lock;
	u64 lock_at;
	bool in_spinlock; /* one inside that lock, at the same address */
	u8 deferred; /* how many of its waits for locks have yet to be recorded */
} __aligned(64);

struct pp_waits {
	struct pp_slots threads;
	struct pp_slots deferred; /* for contention.c; no table unless it is on */
	unsigned int probe_count; /* how many are registered */
	bool armed; /* until then and afterwards, the probes only clean up */

	/* Where a LIST_WAITS that gave EAGAIN goes on. Both tasks are held, or else NULL. */
	struct task_struct *next_process, *next_thread;
	u64 listed_until;
};

/* The waits that were chosen at one CPU's last switch. A stack can be read only after it. */
struct pp_resumption {
	struct irq_work work;
	struct task_struct *task; /* only compared; NULL if nothing is chosen */
	u32 flags;
	u64 sizes[PYROPROF_RECORD_RUNQUEUE + 1], weights[PYROPROF_RECORD_RUNQUEUE + 1];
};

void pp_resumption_init(struct pp_resumption *resumption);

/* Under the session's lock. After a stop, no probe of @session or work of one is running. */
int pp_waits_start(struct pp_session *session);
void pp_waits_stop(struct pp_session *session);

/* Sample path. Returns @task's slot; or NULL, also if @session is not armed. */
struct pp_thread *pp_waits_thread(struct pp_session *session, struct task_struct *task);

/* The PYROPROF_SAMPLE_ flags of the wait that @task, which cannot run meanwhile, is in. */
u32 pp_waits_flags(struct pp_session *session, struct task_struct *task);

/* Whether the probes saw @task's last switch. They miss those on a CPU that is left out. */
static inline bool pp_thread_is_up_to_date(const struct pp_thread *thread,
					   const struct task_struct *task)
{
	return thread->switches == task->nvcsw + task->nivcsw;
}

static inline u64 pp_time_since(u64 then, u64 now)
{
	return then && now > then ? now - then : 0;
}

/* open_waits.c, under the session's lock: LIST_WAITS, and the end of one that is unfinished. */
int pp_waits_list(struct pp_session *session, u64 until);
void pp_waits_end_list(struct pp_waits *waits);

#endif
