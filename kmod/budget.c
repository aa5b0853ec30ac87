// SPDX-License-Identifier: GPL-2.0-only
#include "budget.h"

#include <linux/kernel.h>

/* The bar doubles or halves once the samples are this many periods ahead or behind. */
#define SLACK 4
#define MOST_BITS 40

void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period, unsigned int least_bits)
{
	if (now > budget->due + SLACK * period) {
		u64 halvings = (now - budget->due) / (SLACK * period);

		budget->bar_bits -= min_t(u64, halvings, budget->bar_bits);
		budget->due = now;
	}
	if (budget->bar_bits < least_bits)
		budget->bar_bits = min_t(unsigned int, least_bits, MOST_BITS);
}

u64 pp_budget_draw(const struct pp_budget *budget, u64 *dice, u64 size)
{
	u64 bar = 1ULL << budget->bar_bits;

	if (size >= bar)
		return size;
	return pp_roll(dice) < size << (64 - budget->bar_bits) ? bar : 0;
}

void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period)
{
	budget->due += period;
	if (budget->due > now + SLACK * period) {
		budget->bar_bits += budget->bar_bits < MOST_BITS;
		budget->due = now;
	}
}
