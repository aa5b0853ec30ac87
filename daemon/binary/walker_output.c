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

bool walker_of(const struct mapping *mapping, struct walker *walker)
{
	const struct file_tables *tables = binaries_version(mapping)->tables;
	const struct segment *code = tables ? tables->info.segments : NULL;

	if (!tables || tables->walker.left < WALKER_PRELUDE * sizeof(*walker->steps) ||
	    tables->walker.left > sizeof(walker->steps) ||
	    code->offset - mapping->offset >= mapping->end - mapping->start)
		return false;
	walker->id = mapping->start + code->offset - mapping->offset;
	walker->tables = tables;
	walker->count = tables->walker.left / sizeof(*walker->steps);
	memcpy(walker->steps, tables->walker.at, tables->walker.left);
	walker->steps[0].offset = walker->id - code->address;
	walker->steps[1].offset = tables->serial;
	return true;
}
