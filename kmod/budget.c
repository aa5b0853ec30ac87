// SPDX-License-Identifier: GPL-2.0-only
#include "budget.h"

#include <linux/kernel.h>

/* The bar doubles or halves once the samples are this many periods ahead or behind. */
#define SLACK 4
#define BAR_BITS 40

void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period, u64 least)
{
	if (now > budget->due + SLACK * period) {
		budget->bar >>= min_t(u64, (now - budget->due) / (SLACK * period), BAR_BITS);
		budget->due = now;
		/* A stretch that a storm left behind would hide what follows it for too long. */
		if (budget->stretch / 16 > max(budget->bar, least))
			budget->stretch = budget->to_point = budget->past_point = 0;
	}
	budget->bar = max(budget->bar, least);
}

u64 pp_budget_draw(struct pp_budget *budget, u64 *dice, u64 size)
{
	u64 weight = 0;

	if (size >= budget->bar)
		return size;
	/* The event is shorter than a new stretch, so this passes at most three points. */
	while (size > budget->to_point) {
		u64 point = pp_random_below(dice, budget->bar);

		weight += budget->stretch;
		budget->stretch = budget->bar;
		budget->to_point += budget->past_point + point;
		budget->past_point = budget->bar - point;
	}
	budget->to_point -= size;
	return weight;
}

void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period)
{
	budget->due += period;
	if (budget->due > now + SLACK * period) {
		budget->bar = min(2 * budget->bar, 1ULL << BAR_BITS);
		budget->due = now;
	}
}
