/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A process's executable mappings at one moment. Forked processes and deferred samples share a
 * space, which is copied before any change. NULL is the empty space. Drain thread.
 */
#pragma once

#include "base/vec.h"

struct mapping {
	uint64_t start, end, offset;
	uint64_t time; /* when the mapping was made, or first seen */
	struct binary *binary;
};

struct space {
	unsigned int references;
	bool unread; /* the mappings are unknown, because the process is stuck */
	VEC(struct mapping) mappings; /* in descending order, as the kernel allocates addresses */
};

struct space *space_hold(struct space *space);
void space_release(struct space *space);

/* A new, unread space for a stuck process. Do not add mappings to it. */
struct space *space_unread(void);

static inline bool space_is_unread(const struct space *space)
{
	return space && space->unread;
}

/* Adds @mapping in place of whatever it overlaps. */
void space_map(struct space **space, const struct mapping *mapping);

/* Widens @mapping to cover each of its two neighbours that maps the same binary. */
void space_join(const struct space *space, struct mapping *mapping);

static inline size_t space_size(const struct space *space)
{
	return space ? space->mappings.len : 0;
}

const struct mapping *space_find(const struct space *space, uint64_t address);

/* The mapping with the lowest address, or NULL. */
const struct mapping *space_lowest(const struct space *space);
