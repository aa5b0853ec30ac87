/* SPDX-License-Identifier: Apache-2.0 */
/* How much of a watched process's growth its allocator's probes can account for. Drain thread. */
#pragma once

#include "aggregate/interval.h"
#include "process/processes.h"

/* A zeroed one has seen nothing yet. Sizes are of resident memory that is no file's. */
struct growth {
	bool begun;
	uint64_t first, last, peak;
	const char *runtime; /* one that has a heap of its own, or NULL */
	char comm[COMM_SIZE];
	char unprobed[192]; /* what its allocators hide from the probes, or "" */
};

/* For a process that is alive. */
void growth_measure(struct growth *growth, const struct process *process);

/* Adds a note if much is out of sight, given the bytes that are seen to be @in_use. */
void growth_report(const struct growth *growth, uint32_t pid, bool has_ended, uint64_t in_use,
		   struct interval *interval);
