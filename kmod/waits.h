/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The triggers of waits: the scheduler's tracepoints, and those of lock contention.
 *
 * Each user thread has a slot, keyed by its task, from the start or its birth to its last switch.
 * The scheduler's own locks order a thread's switches and wake-ups, and so the changes to its slot.
 */
#ifndef PYROPROF_WAITS_H
#define PYROPROF_WAITS_H

#include <linux/irq_work.h>
#include <uapi/pyroprof.h>

#include "slots.h"

struct pp_session;

struct pp_thread {
	/* At most one is set. The first also moves on when the wait is listed. */
	u64 blocked_at, runnable_at;
	u64 blocked_for; /* until the wake-up */

	/* The thread's own: the outermost kernel lock that it is waiting for. */
	void *lock;
	u64 lock_at;
	bool in_spinlock; /* one inside that lock, at the same address */
};

struct pp_waits {
	struct pp_slots threads;
	unsigned int probe_count; /* how many are registered */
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

/* The PYROPROF_SAMPLE_ flags of the wait that @task, which cannot run meanwhile, is in. */
u32 pp_waits_flags(struct pp_session *session, struct task_struct *task);

/* open_waits.c: LIST_WAITS, under the session's lock. */
int pp_waits_list(struct pp_session *session, u64 until);

#endif
