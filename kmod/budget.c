// SPDX-License-Identifier: GPL-2.0-only
#include "budget.h"

#include <linux/kernel.h>

/* The threshold doubles or halves once the samples are this many periods ahead or behind. */
#define SLACK_PERIODS 4
#define MAX_THRESHOLD_BITS 40

void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period, unsigned int min_bits)
{
	if (now > budget->due + SLACK_PERIODS * period) {
		u64 halvings = (now - budget->due) / (SLACK_PERIODS * period);

		budget->threshold_bits -= min_t(u64, halvings, budget->threshold_bits);
		budget->due = now;
	}
	if (budget->threshold_bits < min_bits)
		budget->threshold_bits = min_t(unsigned int, min_bits, MAX_THRESHOLD_BITS);
}

u64 pp_budget_draw(const struct pp_budget *budget, u64 *rng, u64 size)
{
	u64 threshold = 1ULL << budget->threshold_bits;

	if (size >= threshold)
		return size;
	return pp_random(rng) < size << (64 - budget->threshold_bits) ? threshold : 0;
}

void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period)
{
	budget->due += period;
	if (budget->due > now + SLACK_PERIODS * period) {
		budget->threshold_bits += budget->threshold_bits < MAX_THRESHOLD_BITS;
		budget->due = now;
	}
}
