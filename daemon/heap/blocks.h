/* SPDX-License-Identifier: Apache-2.0 */
/* One process's sampled blocks that have not been freed, added up by stack. Drain thread. */
#pragma once

#include "aggregate/interval.h"
#include "base/table.h"

/* A zeroed one is empty. */
struct blocks {
	struct table by_address, sites;
};

/* Adds a block with no stack yet, since it may be freed while its sample is deferred. */
void blocks_add(struct blocks *blocks, uint64_t address, uint64_t time);

/* Sets the stack of the block added at @time, if it is live. Returns whether @address is in use. */
bool blocks_set_stack(struct blocks *blocks, uint64_t address, uint64_t time,
		      const struct trace *trace, struct amount amount);

void blocks_remove(struct blocks *blocks, uint64_t address);
void blocks_clear(struct blocks *blocks);

uint64_t blocks_in_use(const struct blocks *blocks);

/* Adds what is in use to @interval. */
void blocks_report(const struct blocks *blocks, struct interval *interval);

/* Marks the files in the blocks' stacks, so that binaries_sweep() keeps them. */
void blocks_mark(const struct blocks *blocks, uint64_t now);
