/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One pass over /proc/PID/maps. A million mappings take seconds, in which the rings would overflow
 * and force another pass, so a scan can run in slices. The lines are read through a proc_reader,
 * since any read can hang. Drain thread.
 */
#pragma once

#include "binary/binaries.h"
#include "process/proc_reader.h"
#include "process/program.h"

/* Past this many mappings, anonymous neighbours are joined, and a file's repeats are skipped. */
#define MANY_MAPPINGS 4096

struct maps_scan {
	struct space *later; /* the caller adds here what is mapped during the scan */
	bool stuck; /* the last read has not completed */
	bool ended;
	bool broken; /* it ended early, because the thread that it read through exited */
	bool cut; /* some mappings were left out */
	bool kernel_thread;
	char program[COMM_SIZE], executable[EXECUTABLE_SIZE]; /* or "" */

	/* Private. */
	struct binaries *binaries;
	struct space found; /* in the order of /proc, which is the reverse of a space's */
	struct maps_read *lines;
	uint64_t time;
};

/* A mapping enters a space through these, whether it comes from /proc or from an event. */
struct mapping mapping_of(struct binaries *binaries, const struct map_entry *mapped, uint64_t time);
void mapping_enter(struct space **space, struct mapping mapping);

/* Reads nothing yet. @process comes from process_read(). */
struct maps_scan *maps_scan_new(struct binaries *binaries, struct proc_read process);

/*
 * Reads one more block of lines for each scan that is not still stuck, which completes most scans.
 * One call for many scans is cheaper than a call for each.
 */
void maps_scan_step(struct proc_reader *reader, struct maps_scan *const *scans, size_t count);

/* Takes steps until the scan ends or is stuck, or until @deadline. */
void maps_scan_continue(struct proc_reader *reader, struct maps_scan *scan, uint64_t deadline);

/* Whether the scan's read was started and has not returned, as opposed to being skipped. */
bool maps_scan_hangs(const struct maps_scan *scan);

/* Returns the address space that was found. The caller releases it. */
struct space *maps_scan_result(const struct maps_scan *scan);

void maps_scan_mark(const struct maps_scan *scan, uint64_t now);
void maps_scan_free(struct maps_scan *scan);
