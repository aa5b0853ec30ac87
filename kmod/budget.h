/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Samples events by size, at a steady rate. One CPU uses a budget, with interrupts off.
 *
 * An event at or over the bar is taken as it is. A smaller one is taken with a chance of its size
 * in the bar, and weighs the bar. Each draw is independent, so an event's expected weight is its
 * size however the bar has moved. Spacing the samples evenly would not keep that.
 */
#ifndef PYROPROF_BUDGET_H
#define PYROPROF_BUDGET_H

#include <linux/types.h>

/* A zeroed one is ready. */
struct pp_budget {
	unsigned int threshold_bits; /* the bar is 2 to this power */
	u64 due; /* the time until which the samples so far have used the budget up */
};

/* Before each draw: lowers the bar, though not under @min_bits, if samples have been few. */
void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period, unsigned int min_bits);

/* Returns the weight of an event of @size, which is 0 if it is not to be sampled. */
u64 pp_budget_draw(const struct pp_budget *budget, u64 *rng, u64 size);

/* For each sample: raises the bar if they have been coming faster than one in @period. */
void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period);

/* Only the high bits of the result are good. */
static inline u64 pp_random(u64 *rng)
{
	*rng = *rng * 6364136223846793005ULL + 1442695040888963407ULL;
	return *rng;
}

#endif
