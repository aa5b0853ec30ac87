/* SPDX-License-Identifier: Apache-2.0 */
/* How a mapping enters a space, whether /proc or an event told of it. Drain thread. */
#pragma once

#include "binary/binaries.h"
#include "model/space.h"

/* Past this many mappings, anonymous neighbours are joined, and a file's repeats are skipped. */
#define MANY_MAPPINGS 4096

static inline struct mapping mapping_of(struct binaries *binaries, const struct map_entry *mapped,
					uint64_t time)
{
	struct binary *binary = binaries_intern(binaries, mapped);
	/* Old kernels give the vDSO's address as its offset. */
	uint64_t offset = binary->kind == BINARY_VDSO ? 0 : mapped->offset;

	return (struct mapping){ mapped->start, mapped->end, offset, time, binary };
}

static inline void mapping_enter(struct space **space, struct mapping mapping)
{
	if (mapping.binary->kind == BINARY_ANONYMOUS && space_size(*space) >= MANY_MAPPINGS)
		space_join(*space, &mapping);
	space_map(space, &mapping);
}
