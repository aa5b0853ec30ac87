// SPDX-License-Identifier: Apache-2.0
#include "model/space.h"

struct space *space_hold(struct space *space)
{
	if (space)
		space->references++;
	return space;
}

void space_release(struct space *space)
{
	if (space && !--space->references) {
		vec_free(&space->mappings);
		free(space);
	}
}

struct space *space_unread(void)
{
	return space_hold(xduplicate(&(struct space){ .unread = true }, sizeof(struct space)));
}

static struct space *unshare(struct space *space)
{
	struct space *own;

	if (space && space->references == 1)
		return space;
	own = space_hold(xzalloc(sizeof(*own)));
	if (space)
		vec_append(&own->mappings, space->mappings.at, space->mappings.len);
	space_release(space);
	return own;
}

/* The index of the first mapping that starts at or below @address. */
static size_t first_from(const struct space *space, uint64_t address)
{
	return bisect(i, space->mappings.len, space->mappings.at[i].start > address);
}

const struct mapping *space_find(const struct space *space, uint64_t address)
{
	size_t at = space ? first_from(space, address) : 0;

	if (!space || at == space->mappings.len || address >= space->mappings.at[at].end)
		return NULL;
	return &space->mappings.at[at];
}

static void splice(struct space *space, size_t first, size_t end, const struct mapping *pieces,
		   size_t count)
{
	size_t after = space->mappings.len - end;
	struct mapping *at = vec_reserve(&space->mappings, count);

	memmove(at + first + count, at + end, after * sizeof(*at));
	memcpy(at + first, pieces, count * sizeof(*at));
	space->mappings.len = first + count + after;
}

void space_map(struct space **shared, const struct mapping *mapping)
{
	struct mapping pieces[3];
	size_t first, end, count = 0;
	const struct mapping *old;
	struct space *space;

	if (mapping->start >= mapping->end)
		return;
	*shared = space = unshare(*shared);
	old = space->mappings.at;
	first = first_from(space, mapping->end - 1);
	for (end = first; end < space->mappings.len && old[end].end > mapping->start;)
		end++;

	if (first < end && old[first].end > mapping->end) {
		pieces[count] = old[first];
		pieces[count].offset += mapping->end - old[first].start;
		pieces[count++].start = mapping->end;
	}
	pieces[count++] = *mapping;
	if (first < end && old[end - 1].start < mapping->start) {
		pieces[count] = old[end - 1];
		pieces[count++].end = mapping->start;
	}
	splice(space, first, end, pieces, count);
}

void space_join(const struct space *space, struct mapping *mapping)
{
	size_t below = first_from(space, mapping->start);

	for (size_t i = below ? below - 1 : 0; i <= below && i < space->mappings.len; i++) {
		const struct mapping *neighbour = &space->mappings.at[i];

		if (neighbour->binary == mapping->binary) {
			mapping->start = MIN(mapping->start, neighbour->start);
			mapping->end = MAX(mapping->end, neighbour->end);
		}
	}
}

const struct mapping *space_lowest(const struct space *space)
{
	return space_size(space) ? &space->mappings.at[space->mappings.len - 1] : NULL;
}
