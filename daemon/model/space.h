/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A process's executable mappings at one moment. A space is shared, by forks and by samples that
 * wait, and is copied before a change, so every holder keeps its own moment. NULL is the empty
 * space. Drain thread.
 */
#pragma once

#include "base/vec.h"

struct mapping {
	uint64_t start, end, offset;
	uint64_t time; /* when it was mapped, or first seen */
	struct binary *binary;
};

struct space {
	unsigned int references;
	bool unread; /* it is empty only because its process is stuck */
	VEC(struct mapping) mappings; /* from the highest down, as the kernel hands addresses out */
};

struct space *space_hold(struct space *space);
void space_release(struct space *space);

/* A new space for a stuck process. Nothing is to be mapped in it. */
struct space *space_unread(void);

static inline bool space_is_unread(const struct space *space)
{
	return space && space->unread;
}

/* Adds @mapping in place of whatever it overlaps. */
void space_map(struct space **space, const struct mapping *mapping);

/* Widens @mapping over each neighbour that is of the same binary. */
void space_join(const struct space *space, struct mapping *mapping);

static inline size_t space_size(const struct space *space)
{
	return space ? space->mappings.len : 0;
}

const struct mapping *space_find(const struct space *space, uint64_t address);

/* NULL if there is none. */
const struct mapping *space_lowest(const struct space *space);
