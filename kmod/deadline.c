// SPDX-License-Identifier: GPL-2.0-only
#include "deadline.h"

#include <linux/moduleparam.h>
#include <linux/percpu.h>

#include "compat/compat.h"

/* The budget regains one nanosecond in every REFILL_DIVISOR nanoseconds. */
#define REFILL_DIVISOR 4

static unsigned int walk_max_us = PP_PREEMPT_RT ? 100 : 500;
module_param(walk_max_us, uint, 0644);
MODULE_PARM_DESC(walk_max_us, "The longest that captures may keep a CPU's interrupts off");

/* The time at which the CPU's budget will be full again. */
static DEFINE_PER_CPU(u64, refilled_at);

/* A fifth of the limit is held back for the parts of a capture that cannot be cut short. */
static u64 full_budget(void)
{
	return (u64)READ_ONCE(walk_max_us) * (NSEC_PER_USEC * 4 / 5);
}

static u64 debt_at(u64 time, u64 whole)
{
	u64 until = __this_cpu_read(refilled_at);

	return until > time ? min((until - time) / REFILL_DIVISOR, whole) : 0;
}

struct pp_deadline pp_deadline_begin(void)
{
	u64 now = ktime_get_mono_fast_ns(), whole = full_budget();
	u64 left = whole - debt_at(now, whole);

	return (struct pp_deadline){ now, now + left - left / 4, now + left, left <= whole / 16 };
}

void pp_deadline_end(const struct pp_deadline *deadline)
{
	/* The clock can step back a little. */
	u64 now = max(ktime_get_mono_fast_ns(), deadline->began), whole = full_budget();
	u64 debt = min(debt_at(deadline->began, whole) + now - deadline->began, whole);

	__this_cpu_write(refilled_at, now + debt * REFILL_DIVISOR);
}
