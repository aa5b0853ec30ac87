/* SPDX-License-Identifier: Apache-2.0 */
/* Gives the module the walker of each file that a sampled process has mapped. Drain thread. */
#pragma once

#include "process/processes.h"
#include "source/control.h"

struct walkers {
	struct processes *processes;
	uint32_t chosen; /* a process that the user named, whose program is read at once; or 0 */

	/* Private. */
	struct control *control;
	struct table loaded;
	VEC(uint32_t) unsettled; /* processes with a likely file that has not been read yet */
	uint64_t swept_at;
	bool warned_of_refusal;
};

/* For a new session. @control is NULL if it has no walkers, and then nothing is left to free. */
void walkers_restart(struct walkers *walkers, struct control *control);

/* Takes every event in order, after the processes have. */
void walkers_apply(struct walkers *walkers, const struct event *event);

/* It never waits, so it is called often. */
void walkers_run(struct walkers *walkers);

/* Whether a process that is likely to have a walker may still lack it. */
bool walkers_busy(const struct walkers *walkers);
