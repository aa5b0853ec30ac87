/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A budget samples events by their size, and adapts a threshold to hold a steady rate of samples.
 * Sample path: each budget belongs to one CPU, which uses it with interrupts off.
 *
 * An event at or above the threshold is always sampled, and its weight is its size. A smaller event
 * is sampled with probability size / threshold, and its weight is the threshold. Each draw is
 * independent, so an event's expected weight equals its size however the threshold has moved.
 * Spacing the samples evenly would lose that property.
 */
#ifndef PYROPROF_BUDGET_H
#define PYROPROF_BUDGET_H

#include <linux/types.h>

/* A zeroed budget is ready for use. */
struct pp_budget {
	unsigned int threshold_bits; /* the threshold is 2 to this power */
	/* Advances a period with each sample; ahead of the clock if the rate is too high. */
	u64 due;
};

/* Call before each draw. Lowers the threshold if samples are rare, but not below @min_bits. */
void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period, unsigned int min_bits);

/* Returns the weight of an event of @size, which is 0 if it is not to be sampled. */
u64 pp_budget_draw(const struct pp_budget *budget, u64 *rng, u64 size);

/* Call for each sample. Raises the threshold if there has been more than one in each @period. */
void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period);

/* A linear congruential generator, so only the high bits of the result are random enough to use. */
static inline u64 pp_random(u64 *rng)
{
	*rng = *rng * 6364136223846793005ULL + 1442695040888963407ULL;
	return *rng;
}

#endif
