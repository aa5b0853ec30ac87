/* SPDX-License-Identifier: Apache-2.0 */
/* The processes whose heaps are watched: their probes, blocks and cost. Drain thread. */
#pragma once

#include "heap/allocators.h"
#include "heap/blocks.h"
#include "target/targets.h"

struct heaps {
	uint64_t budget; /* calls a second in one process; 0 for any number */
	uint64_t detached; /* how many have passed it */

	/* Private. */
	struct processes *processes;
	struct targets *targets;
	struct allocators allocators;
	struct table by_pid;
	VEC(struct ended_watch) ended;
	bool keep_at_exit, has_unexamined;
	uint64_t examined_at, measured_at;
};

void heaps_init(struct heaps *heaps, struct processes *processes, struct targets *targets,
		struct pool *pool, bool keep_at_exit);

/* Ends every watch, for a new session. @control is NULL if heaps are off. */
void heaps_restart(struct heaps *heaps, struct control *control);
void heaps_free(struct heaps *heaps);

/*
 * Watches a process for as long as its @target's ruling says so, or for NULL until it has one. One
 * that has passed its budget stays unwatched.
 */
void heaps_choose(struct heaps *heaps, uint32_t pid, struct target *target);

/* Takes every event in order, after the processes have. */
void heaps_apply(struct heaps *heaps, const struct event *event);

/* Those that have @address in use, or NULL. A watch may end while a sample waits for a file. */
void heaps_set_stack(struct heaps *heaps, uint64_t address, uint64_t time,
		     const struct trace *trace, struct amount amount);

/* Puts probes in and takes them out. It never waits, so it is called often. */
void heaps_run(struct heaps *heaps);

/* Whether some watched process may still lack its probes. */
bool heaps_busy(const struct heaps *heaps);

/* As blocks_report() and blocks_mark(), for all. */
void heaps_report(const struct heaps *heaps, struct interval *interval);
void heaps_mark(const struct heaps *heaps, uint64_t now);
