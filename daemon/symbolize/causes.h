/* SPDX-License-Identifier: Apache-2.0 */
/* Infers why a thread was waiting from the names of the functions in its stack. Any thread. */
#pragma once

#include "aggregate/interval.h"
#include "pprof/profile.h"

/* The causes that only wall samples have. */
#define CAUSE_CPU "cpu"
#define CAUSE_RUNQUEUE "runqueue"

enum frame_class {
	CLASS_NONE,
	CLASS_OURS, /* the module or the context switch: this frame and its callees are hidden */
	CLASS_IDLE, /* a user function that waits for an event, and not for a lock */
	CLASS_PARKED, /* a runtime's own lock, which it builds on a condition variable */
	CLASS_RELOCK, /* a mutex lock, which overrides a CLASS_IDLE caller */
	CLASS_LOCKER, /* a user function that waits only for locks, by whatever means */
	CLASS_DISK,
	CLASS_NETWORK,
	CLASS_SLEEP,
	CLASS_LOCK,
	CLASS_POLL,
};

/* Whether @function matches one of the user's @patterns, which may be NULL. */
bool causes_is_listed(const char *function, const text_list *patterns);

/* Returns the class of each of the interval's locations, by index. The caller frees the array. */
uint8_t *causes_classify(const struct interval *interval, const Pprof__Profile *message,
			 const uint64_t *location_ids, const text_list *lock_functions);

/* How many frames at the leaf end belong to taking the sample, and not to the wait. */
size_t causes_own_frames(const struct stack *stack, const uint8_t *classes);

/* Whether a futex wait that the module took for a lock is for a condition variable or the like. */
bool causes_is_idle(const struct stack *stack, const uint8_t *classes);

/* The value of the label `cause`. */
const char *causes_name(const struct stack *stack, const uint8_t *classes);
