/* SPDX-License-Identifier: Apache-2.0 */
/* Infers why a thread was waiting from the names of the functions in its stack. Any thread. */
#pragma once

#include "aggregate/interval.h"
#include "pprof/profile.h"
#include "target/settings.h"

enum clue {
	CLUE_NONE,
	CLUE_OURS, /* the module or the context switch: this frame and its callees are hidden */
	CLUE_IDLE, /* a user function that waits for an event, and not for a lock */
	CLUE_PARKED, /* a runtime's own lock, which it builds on a condition variable */
	CLUE_RELOCK, /* a mutex lock, which overrides a CLASS_IDLE caller */
	CLUE_LOCKER, /* a user function that waits only for locks, by whatever means */
	CLUE_DISK,
	CLUE_NETWORK,
	CLUE_SLEEP,
	CLUE_LOCK,
	CLUE_POLL,
};

/* Returns the class of each of the interval's locations, by index. The caller frees the array. */
uint8_t *causes_find_clues(const struct interval *interval, const Pprof__Profile *message,
			   const uint64_t *location_ids, const text_list *lock_functions);

/* How many frames at the leaf end belong to taking the sample, and not to the wait. */
size_t causes_own_frames(const struct stack *stack, const uint8_t *clues);

/* Whether a futex wait that the module took for a lock is for a condition variable or the like. */
bool causes_is_idle(const struct stack *stack, const uint8_t *clues);

/* The value of the label `cause`. */
const char *causes_name(const struct stack *stack, const uint8_t *clues);
