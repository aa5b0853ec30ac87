// SPDX-License-Identifier: Apache-2.0
#include "lang/jit/pace.h"

#include "lang/jit/jit.h"

/* A sudden exit or change can cost the names of one tick, which is this part of the calm time. */
#define CALM_PER_TICK 64
/* At 99 Hz a busy CPU wakes the drain thread every 257 ms, so a shorter limit doubles the drains.
 */
#define CALM_MAX_NS (JIT_FRESH_NS * CALM_PER_TICK)
/* The calm time grows while fewer than one request in this many lacks a name, and else shrinks. */
#define UNNAMED_WEIGHT 128

void jit_pace_update(struct jit_pace *pace, uint64_t now, uint64_t stable_since)
{
	uint64_t elapsed = MIN(now - (pace->updated_at ?: now), NS_PER_SEC);
	uint64_t calm = pace->calm_ns;

	if (pace->requests) {
		calm += elapsed;
		calm -= MIN(calm, elapsed * UNNAMED_WEIGHT * pace->unnamed / pace->requests);
		*pace = (struct jit_pace){ .updated_at = now };
	}
	pace->calm_ns = MIN(MIN(calm, CALM_MAX_NS), now - MIN(now, stable_since));
}

uint64_t jit_pace_tick_ns(const struct jit_pace *pace)
{
	return MAX(pace->calm_ns / CALM_PER_TICK, JIT_PROMPT_NS);
}
