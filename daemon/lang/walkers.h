/* SPDX-License-Identifier: Apache-2.0 */
/* Loads into the module the walker of each file that a sampled process maps. Drain thread. */
#pragma once

#include "process/processes.h"
#include "source/control.h"

struct walkers {
	struct processes *processes;
	uint32_t chosen; /* the pid that the user gave, whose executable is read at once; or 0 */

	/* Private. */
	struct control *control;
	struct table loaded;
	VEC(uint32_t) to_examine; /* processes whose runtime's file may still be unread */
	uint64_t swept_at;
	bool warned_of_refusal;
};

/* Starts over for a new session. A NULL @control turns walkers off, and frees everything. */
void walkers_restart(struct walkers *walkers, struct control *control);

/* Call it for every event, in order, after processes_apply(). */
void walkers_apply(struct walkers *walkers, const struct event *event);

/* Examines the queued processes again, and unloads unused walkers. It never blocks. */
void walkers_run(struct walkers *walkers);

/* Whether a process that is likely to have a walker may still lack it. */
bool walkers_busy(const struct walkers *walkers);
