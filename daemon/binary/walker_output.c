// SPDX-License-Identifier: Apache-2.0
#include "binary/walker_output.h"

/* The file whose walker wrote the start of @items, or NULL if @space does not map that file. */
static const struct file_version *owner_of(struct reader items, const struct space *space)
{
	const struct mapping *mapping;
	const struct file_version *version;
	struct item item;

	items_next(&items, &item);
	mapping = space_find(space, reader_u64(&item.bytes));
	version = mapping ? binaries_version(mapping) : NULL;
	if (!version || !version->tables || !items_next(&items, &item))
		return NULL;
	return item.tag == TAG_TABLES && item.value == version->tables->serial ? version : NULL;
}

bool items_next_result(struct reader *items, const struct space *space,
		       struct walker_result *walked)
{
	while (items->left) {
		struct reader ahead = walked->items = *items;
		struct item item;

		walked->version = owner_of(*items, space);
		items_next(&ahead, &item);
		do
			*items = ahead;
		while (items_next(&ahead, &item) && item.tag != PYROPROF_ITEM_WALKER);
		walked->items.left -= items->left;
		if (walked->version)
			return true;
	}
	return false;
}

bool item_absence(struct item item, struct pyroprof_absence *absence)
{
	if (item.tag != PYROPROF_ITEM_ABSENT || item.bytes.left < sizeof(*absence))
		return false;
	memcpy(absence, item.bytes.at, sizeof(*absence));
	return true;
}

size_t walker_count(const struct mapping *mapping)
{
	const struct file_tables *tables = binaries_version(mapping)->tables;
	const struct segment *code = tables ? tables->info.segments : NULL;
	size_t steps = tables ? tables->walker.left / sizeof(struct pyroprof_step) : 0;

	if (!steps || code->offset - mapping->offset >= mapping->end - mapping->start)
		return 0;
	return MIN((steps + PYROPROF_MAX_STEPS - WALKER_PRELUDE) / PYROPROF_MAX_STEPS,
		   PYROPROF_LAYOUT_WALKERS);
}

void walker_of(const struct mapping *mapping, size_t number, struct walker *walker)
{
	const struct file_tables *tables = binaries_version(mapping)->tables;
	const struct segment *code = tables->info.segments;
	struct reader steps = reader_from(tables->walker, number * sizeof(walker->steps));
	uint64_t start = mapping->start + code->offset - mapping->offset;

	walker->id = start + number;
	walker->tables = tables;
	walker->count = MIN(steps.left / sizeof(*walker->steps), PYROPROF_MAX_STEPS);
	memcpy(walker->steps, steps.at, walker->count * sizeof(*walker->steps));
	walker->steps[0].offset = start - code->address;
	walker->steps[1].offset = tables->serial;
}
