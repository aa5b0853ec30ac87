/* SPDX-License-Identifier: Apache-2.0 */
/* perf's records of mappings, names, forks and exits, which both sources need. */
#pragma once

#include "source/perf_set.h"

/* Drain thread. Returns NULL on failure. */
struct perf_set *sideband_open(const struct source_config *config, struct streams *streams,
			       struct error *error);

/*
 * A host's first perf event on a task patches the kernel, which interrupts every CPU, and so does
 * the end of its last. Helpers open such events for a moment. While the descriptor that this
 * returns is open, they interrupt no other CPU. Returns -1 on failure.
 */
int sideband_hold_task_hooks(void);

/* Reads the body of a PERF_RECORD_MMAP2. */
struct map_entry sideband_read_mmap(struct reader *body);
