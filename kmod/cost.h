/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Measures the time that a session's handlers take on each CPU. Sample path, unless a function's
 * comment says otherwise.
 *
 * Ticks, captures and other infrequent work are timed every time, between pp_cost_begin() and
 * pp_cost_end(). A probe on a frequent event can cost less than the reads of the clock would, so
 * only some of its calls are timed, between pp_cost_probe_begin() and pp_cost_probe_end(), and the
 * total is estimated from those. Either pair may nest inside the other, and time counts once.
 */
#ifndef PYROPROF_COST_H
#define PYROPROF_COST_H

#include <linux/ktime.h>
#include <linux/percpu.h>
#include <uapi/pyroprof.h>

/* One CPU's state, which is ready for use when zeroed. Only that CPU writes to it. */
struct pp_cost {
	int countdown; /* probe calls until the next that is timed */
	unsigned int depth; /* of pp_cost_begin() calls */
	u64 began;
	u64 timed_ns, estimated_ns, longest_ns;

	/* For the probe call that is being timed. */
	unsigned int untimed_calls; /* since the last that was timed */
	unsigned long irq_flags;
	u64 probe_began, timed_before;
	u64 clock_ns; /* what one read of the clock takes */
	u64 rng;
};

/* Interrupts must stay off from a beginning until its end. @now is the present time. */
static inline void pp_cost_begin_at(struct pp_cost __percpu *costs, u64 now)
{
	struct pp_cost *cost = this_cpu_ptr(costs);

	if (!cost->depth++)
		cost->began = now;
}

static inline void pp_cost_begin(struct pp_cost __percpu *costs)
{
	struct pp_cost *cost = this_cpu_ptr(costs);

	if (!cost->depth++)
		cost->began = ktime_get_mono_fast_ns();
}

void pp_cost_end(struct pp_cost __percpu *costs);

/*
 * Ends work that a netlink request did. It counts towards the longest time only, because the
 * scheduler charges it to the sender.
 */
void pp_cost_end_request(struct pp_cost __percpu *costs);

bool pp_cost_start_timing(struct pp_cost __percpu *costs);
void pp_cost_finish_timing(struct pp_cost __percpu *costs);

/*
 * Interrupts may be on. Returns whether this call is timed, in which case they are off until
 * pp_cost_probe_end(), which takes that result.
 */
static inline bool pp_cost_probe_begin(struct pp_cost __percpu *costs)
{
	return unlikely(this_cpu_dec_return(costs->countdown) <= 0) && pp_cost_start_timing(costs);
}

static inline void pp_cost_probe_end(struct pp_cost __percpu *costs, bool timed)
{
	if (unlikely(timed))
		pp_cost_finish_timing(costs);
}

/* Process context. Fills in the counters of time, which must be zero. */
void pp_cost_read(struct pp_cost __percpu *costs, u64 totals[__PYROPROF_COUNT_MAX]);

#endif
