/* SPDX-License-Identifier: Apache-2.0 */
/* What the functions in a stack say of why it was waiting. Any thread. */
#pragma once

#include "aggregate/interval.h"
#include "pprof/profile.h"
#include "target/settings.h"

enum clue {
	CLUE_NONE,
	CLUE_OURS, /* the module, or the switch itself: this frame and those under it say nothing */
	CLUE_IDLE, /* a user function that waits for an event, and not for a lock */
	CLUE_PARKED, /* a runtime's own lock, which it builds on a condition */
	CLUE_RELOCK, /* inside one of those, it waits for a lock after all */
	CLUE_LOCKER, /* a user function whose every wait is for a lock, however it is made */
	CLUE_DISK,
	CLUE_NETWORK,
	CLUE_SLEEP,
	CLUE_LOCK,
	CLUE_POLL,
};

/* The clue of each place, by its index, as @location_ids are. The caller frees them. */
uint8_t *causes_find_clues(const struct interval *interval, const Pprof__Profile *message,
			   const uint64_t *location_ids, const text_list *lock_functions);

/* How many frames at the leaf end are only the taking of the sample. */
size_t causes_own_frames(const struct stack *stack, const uint8_t *clues);

/* Whether a futex wait that looked like one for a lock is for a condition, or the like. */
bool causes_is_idle(const struct stack *stack, const uint8_t *clues);

/* The value of the label `cause`. */
const char *causes_name(const struct stack *stack, const uint8_t *clues);
