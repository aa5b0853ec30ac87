/* SPDX-License-Identifier: Apache-2.0 */
/* Compares a watched process's resident growth with what the heap probes saw. Drain thread. */
#pragma once

#include "aggregate/interval.h"
#include "process/processes.h"

/* A zeroed one has no measurement yet. The sizes are of anonymous resident memory. */
struct growth {
	bool begun;
	uint64_t first, last, peak;
	const struct runtime *runtime; /* one with a heap of its own, or NULL */
	bool is_dumped; /* that heap is read from its memory */
	char comm[COMM_SIZE];
	char unprobed[192]; /* words for the allocations that no probe sees, or "" */
};

void growth_measure(struct growth *growth, const struct process *process);

/* Adds a note to @interval if the @in_use bytes that were sampled leave much unexplained. */
void growth_report(const struct growth *growth, uint32_t pid, bool has_ended, uint64_t in_use,
		   struct interval *interval);
