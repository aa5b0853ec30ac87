/* SPDX-License-Identifier: Apache-2.0 */
/* The processes whose heaps are watched: their probes, blocks and cost. Drain thread. */
#pragma once

#include "heap/blocks.h"
#include "probe/watches.h"

struct heaps {
	uint64_t budget; /* calls a second in one process; 0 for any number */
	uint64_t detached; /* how many processes have exceeded the budget */

	/* Private. */
	struct probed_files allocators;
	struct watches watches;
	VEC(struct ended_watch) ended;
	bool keep_at_exit;
	uint64_t measured_at;
};

void heaps_init(struct heaps *heaps, struct processes *processes, struct targets *targets,
		struct pool *pool, bool keep_at_exit);

/* Ends every watch, for a new session. @control is NULL if heaps are off. */
void heaps_restart(struct heaps *heaps, struct control *control);
void heaps_free(struct heaps *heaps);

/* As watches_choose(). */
void heaps_choose(struct heaps *heaps, uint32_t pid, struct target *target);

/* Call it for every event, in order, after processes_apply(). */
void heaps_apply(struct heaps *heaps, const struct event *event);

/* Calls blocks_set_stack() on the process's blocks, even if its watch has ended meanwhile. */
void heaps_set_stack(struct heaps *heaps, uint64_t address, uint64_t time,
		     const struct trace *trace, struct amount amount);

/* Inserts and removes probes, and measures the processes. It never blocks. */
void heaps_run(struct heaps *heaps);

/* Whether some watched process may still lack its probes. */
bool heaps_busy(const struct heaps *heaps);

/* As blocks_report() and blocks_mark(), for all. */
void heaps_report(const struct heaps *heaps, struct interval *interval);
void heaps_mark(const struct heaps *heaps, uint64_t now);
