/* SPDX-License-Identifier: Apache-2.0 */
/* The side-band: perf's records of mappings, names, forks and exits. Both backends use it. */
#pragma once

#include "source/perf_set.h"

/* Drain thread. Returns NULL on failure. */
struct perf_set *sideband_open(const struct source_config *config, struct streams *streams,
			       struct error *error);

/*
 * Opening a host's first per-task perf event patches the kernel, which interrupts every CPU, and so
 * does closing the last. Helpers open such events briefly. This returns one to hold open, so that
 * theirs interrupt no other CPU; or -1 on failure.
 */
int sideband_hold_task_hooks(void);

/* Reads the body of a PERF_RECORD_MMAP2. */
struct map_entry sideband_read_mmap(struct reader *body);
