// SPDX-License-Identifier: GPL-2.0-only
#include "cost.h"

#include <linux/hardirq.h>

#include "budget.h"
#include "compat/compat.h"

/*
 * The number of untimed calls between two timed ones is random, so that it cannot fall in step with
 * a workload. It has this many bits, so about one call in 64 is timed.
 */
#define GAP_BITS 7

/*
 * No probe's own work takes this long. Any more was a pause of the whole CPU, as by a hypervisor,
 * which says nothing about the untimed calls.
 */
#define MAX_PROBE_NS (50 * NSEC_PER_USEC)

/* The clock can step back a little. */
static u64 excess(u64 value, u64 base)
{
	return value > base ? value - base : 0;
}

static u64 end_stretch(struct pp_cost *cost, u64 began)
{
	u64 elapsed = excess(ktime_get_mono_fast_ns(), began);

	if (elapsed > cost->longest_ns)
		WRITE_ONCE(cost->longest_ns, elapsed);
	return elapsed;
}

void pp_cost_end(struct pp_cost __percpu *costs)
{
	struct pp_cost *cost = this_cpu_ptr(costs);

	if (!--cost->depth)
		WRITE_ONCE(cost->timed_ns, cost->timed_ns + end_stretch(cost, cost->began));
}

void pp_cost_end_request(struct pp_cost __percpu *costs)
{
	struct pp_cost *cost = this_cpu_ptr(costs);

	if (!--cost->depth)
		end_stretch(cost, cost->began);
}

static void draw_gap(struct pp_cost *cost)
{
	cost->untimed_calls = pp_random(&cost->rng) >> (64 - GAP_BITS);
	cost->countdown = cost->untimed_calls + 1;
}

bool pp_cost_start_timing(struct pp_cost __percpu *costs)
{
	struct pp_cost *cost;
	unsigned long flags;
	u64 before;

	/* A lock's probes can fire in an NMI, which would overwrite the state of a timed call. */
	if (in_nmi())
		return false;
	local_irq_save(flags);
	cost = this_cpu_ptr(costs);
	/* Inside timed work, a probe's time is counted already. */
	if (cost->depth && cost->countdown <= 0)
		draw_gap(cost);
	/* Also true if an interrupt took this turn, or if the task has moved to another CPU. */
	if (cost->countdown > 0) {
		local_irq_restore(flags);
		return false;
	}
	cost->countdown = INT_MAX; /* so that no probe inside this one is timed */
	cost->irq_flags = flags;
	cost->timed_before = cost->timed_ns;
	before = ktime_get_mono_fast_ns();
	cost->probe_began = ktime_get_mono_fast_ns();
	cost->clock_ns = excess(cost->probe_began, before);
	return true;
}

/*
 * The measured time includes one read of the clock, which the untimed calls do not make. This call
 * made two more outside the measured time.
 */
void pp_cost_finish_timing(struct pp_cost __percpu *costs)
{
	struct pp_cost *cost = this_cpu_ptr(costs);
	u64 elapsed = end_stretch(cost, cost->probe_began);
	u64 own = excess(elapsed, cost->timed_ns - cost->timed_before);
	u64 typical = min_t(u64, excess(own, cost->clock_ns), MAX_PROBE_NS);

	WRITE_ONCE(cost->estimated_ns,
		   cost->estimated_ns + own + 2 * cost->clock_ns + typical * cost->untimed_calls);
	draw_gap(cost);
	local_irq_restore(cost->irq_flags);
}

/* Each CPU may be adding to its own figures meanwhile. */
void pp_cost_read(struct pp_cost __percpu *costs, u64 totals[__PYROPROF_COUNT_MAX])
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		const struct pp_cost *cost = per_cpu_ptr(costs, cpu);
		u64 longest = READ_ONCE(cost->longest_ns);

		totals[PYROPROF_COUNT_TIMED_NS] += READ_ONCE(cost->timed_ns);
		totals[PYROPROF_COUNT_ESTIMATED_NS] += READ_ONCE(cost->estimated_ns);
		if (longest > totals[PYROPROF_COUNT_LONGEST_NS])
			totals[PYROPROF_COUNT_LONGEST_NS] = longest;
	}
}
