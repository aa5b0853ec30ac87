/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Limits how long captures keep interrupts off. Each CPU has one time budget for all sessions,
 * since their captures can run back to back in one interrupt. Sample path.
 */
#ifndef PYROPROF_DEADLINE_H
#define PYROPROF_DEADLINE_H

#include <linux/ktime.h>

struct pp_deadline {
	u64 began;
	/* When the frame-pointer chain and walkers must end, to leave time to copy. */
	u64 for_walks;
	u64 for_copy;
	bool spent; /* earlier captures have left too little time to read user memory at all */
};

struct pp_deadline pp_deadline_begin(void);

/* Charges this CPU's budget with the time since pp_deadline_begin(). */
void pp_deadline_end(const struct pp_deadline *deadline);

static inline bool pp_is_past(u64 time)
{
	return ktime_get_mono_fast_ns() > time;
}

#endif
