/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One pass over a process's mappings in /proc. A million take seconds, in which the rings would
 * overflow and call for another pass, so a long one can be made in slices. The lines are read
 * through a proc_reader, since any read of them can hang. Drain thread.
 */
#pragma once

#include "process/mapping.h"
#include "process/proc_reader.h"
#include "process/program.h"

struct maps_scan {
	struct space *later; /* the caller enters what is mapped during the pass */
	bool stuck; /* its next lines have not come */
	bool ended;
	bool broken; /* it ended early, as the thread that it read through did */
	bool cut; /* some code was left out */
	bool kernel_thread;
	char program[COMM_SIZE], executable[EXECUTABLE_SIZE]; /* or "" */

	/* Private. */
	struct binaries *binaries;
	struct space found; /* in the order of /proc, which is the reverse of a space's */
	struct maps_read *lines;
	uint64_t time;
};

/* It reads nothing yet. @process has only its serial, pid and name filled in. */
struct maps_scan *maps_scan_new(struct binaries *binaries, struct proc_read process);

/*
 * Takes each reading one step on, unless it is still stuck. That reads most processes whole. It is
 * cheaper for many at once than for each in turn.
 */
void maps_scan_step(struct proc_reader *reader, struct maps_scan *const *scans, size_t count);

/* Takes steps until the reading ends or is stuck, or until @deadline. */
void maps_scan_continue(struct proc_reader *reader, struct maps_scan *scan, uint64_t deadline);

/* Whether it is stuck in a read that has yet to return. */
bool maps_scan_hangs(const struct maps_scan *scan);

/* The caller releases it. */
struct space *maps_scan_result(const struct maps_scan *scan);

void maps_scan_mark(const struct maps_scan *scan, uint64_t now);
void maps_scan_free(struct maps_scan *scan);
