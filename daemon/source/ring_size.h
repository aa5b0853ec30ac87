/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Chooses the size of each CPU's rings, always a power of two. A size that the user has not set
 * follows the sampling rate, and shrinks on a host with many CPUs to bound the total. Any thread.
 */
#pragma once

#include "source/source.h"

/* A perf record's size has 16 bits, and each sample takes the full stack size requested. */
#define PERF_STACK_MAX (60 * KIB)
#define PERF_RING_MIN (128 * KIB)

struct host_size {
	unsigned int cpus;
	uint64_t memory;
};

struct host_size host_size(void);

size_t ring_size_of_module(const struct source_config *config, struct host_size host);

size_t ring_size_of_perf(const struct source_config *config, struct host_size host);
size_t ring_size_of_sideband(struct host_size host);
