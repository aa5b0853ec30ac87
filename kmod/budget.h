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

#include <linux/kernel.h>

/* The threshold doubles or halves once the samples are this many periods ahead or behind. */
#define PP_SLACK_PERIODS 4
#define PP_MAX_THRESHOLD_BITS 40

/* A zeroed budget is ready for use. */
struct pp_budget {
	unsigned int threshold_bits; /* the threshold is 2 to this power */
	/* Advances a period with each sample; ahead of the clock if the rate is too high. */
	u64 due;
};

/* A linear congruential generator, so only the high bits of the result are random enough to use. */
static inline u64 pp_random(u64 *rng)
{
	*rng = *rng * 6364136223846793005ULL + 1442695040888963407ULL;
	return *rng;
}

/* Call before each draw. Lowers the threshold if samples are rare, but not below @min_bits. */
static inline void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period,
				   unsigned int min_bits)
{
	if (now > budget->due + PP_SLACK_PERIODS * period) {
		u64 halvings = (now - budget->due) / (PP_SLACK_PERIODS * period);

		budget->threshold_bits -= min_t(u64, halvings, budget->threshold_bits);
		budget->due = now;
	}
	if (budget->threshold_bits < min_bits)
		budget->threshold_bits = min_t(unsigned int, min_bits, PP_MAX_THRESHOLD_BITS);
}

/* Returns the weight of an event of @size, which is 0 if it is not to be sampled. */
static inline u64 pp_budget_draw(const struct pp_budget *budget, u64 *rng, u64 size)
{
	u64 threshold = 1ULL << budget->threshold_bits;

	if (size >= threshold)
		return size;
	return pp_random(rng) < size << (64 - budget->threshold_bits) ? threshold : 0;
}

/* Call for each sample. Raises the threshold if there has been more than one in each @period. */
static inline void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period)
{
	budget->due += period;
	if (budget->due > now + PP_SLACK_PERIODS * period) {
		budget->threshold_bits += budget->threshold_bits < PP_MAX_THRESHOLD_BITS;
		budget->due = now;
	}
}

#endif
