/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Samples events by size, at a steady rate. One CPU uses a budget, with interrupts off.
 *
 * An event at or over the bar is taken as it is. Smaller ones are laid end to end, and that line is
 * cut into stretches of the bar's length. One point in each stretch is drawn at random, and the
 * event under it weighs the whole stretch. So each event's expected weight is its size, no rhythm
 * of events can bias that, and the total is right to within one stretch.
 */
#ifndef PYROPROF_BUDGET_H
#define PYROPROF_BUDGET_H

#include <linux/types.h>

/* A zeroed one is ready. */
struct pp_budget {
	u64 bar;
	u64 due; /* the time until which the samples so far have used the budget up */
	u64 stretch; /* the one that holds the next point */
	u64 to_point, past_point; /* from here to that point, and from it to its stretch's end */
};

/* Before each draw: lowers the bar, though not under @least, if samples have been few. */
void pp_budget_relax(struct pp_budget *budget, u64 now, u64 period, u64 least);

/* Returns the weight of an event of @size, which is 0 if it is not to be sampled. */
u64 pp_budget_draw(struct pp_budget *budget, u64 *dice, u64 size);

/* For each sample: raises the bar if they have been coming faster than one in @period. */
void pp_budget_spend(struct pp_budget *budget, u64 now, u64 period);

/* @limit is under 2^48. */
static inline u64 pp_random_below(u64 *dice, u64 limit)
{
	*dice = *dice * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*dice >> 16) % limit;
}

#endif
