/* SPDX-License-Identifier: Apache-2.0 */
/* A made-up host, whose processes are copies of the programs in a recording. */
#pragma once

#include "base/vec.h"
#include "model/event.h"

#define FIRST_PID 5000000 /* above any real one */

struct program {
	uint32_t pid;
	char name[COMM_SIZE];
	VEC(struct map_entry) mappings;
	VEC(size_t) samples; /* where they are in the recording */
};

struct fleet {
	const char *path;
	unsigned int cpus, processes, containers, variants, seconds;
	VEC(struct program) programs;
	uint64_t kernel_text, kernel_size;
};

/* The text is "CPUS PROCESSES CONTAINERS VARIANTS SECONDS PATH". Exits on failure. */
void fleet_read(struct fleet *fleet, const char *text);

static inline const struct program *fleet_program(const struct fleet *fleet, unsigned int process)
{
	return &fleet->programs.at[process % fleet->containers % fleet->programs.len];
}

struct rings {
	VEC(int) fds;
	uint64_t size, watermark, period_ns;
	uint64_t *counters; /* shared */
	int doorbell;
};

/* Fills the rings in real time, as the module would, with a sample of any process at each tick. */
void fleet_run(const struct fleet *fleet, const struct rings *rings);
