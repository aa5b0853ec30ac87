/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How large each CPU's rings are. Every size is a power of two. One that the user has not set suits
 * the rate, and shrinks on a host with many CPUs, to keep the total modest. Any thread.
 */
#pragma once

#include "source/source.h"

/* A record's size has 16 bits, and every record takes the whole of what was asked for. */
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
