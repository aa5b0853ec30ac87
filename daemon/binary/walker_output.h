/* SPDX-License-Identifier: Apache-2.0 */
/* Reads what walkers found. The bytes are a target's, and nothing in them is trusted. */
#pragma once

#include "binary/binaries.h"
#include "model/walker_items.h"

struct item {
	uint16_t tag;
	uint32_t value;
	struct reader bytes;
};

/* Returns false at the end. */
static inline bool items_next(struct reader *items, struct item *item)
{
	size_t size;

	item->tag = reader_uint(items, sizeof(uint16_t));
	size = reader_uint(items, sizeof(uint16_t));
	item->value = reader_u32(items);
	item->bytes = reader_of(reader_take(items, roundup(size, WORD_SIZE)), size);
	return !items->failed;
}

/* What one walker found. */
struct walker_result {
	const struct file_version *version; /* of the file that it is from */
	struct reader items;
};

/* Passes over the walkers of files that @space does not have, which are some relative's. */
bool items_next_result(struct reader *items, const struct space *space,
		       struct walker_result *walked);

/* Returns false unless @item is a whole ABSENT. */
bool item_absence(struct item item, struct pyroprof_absence *absence);

/* A file's walker, for one process. */
struct walker {
	uint64_t id; /* an address in the file's code */
	const struct file_tables *tables;
	size_t count;
	struct pyroprof_step steps[PYROPROF_MAX_STEPS];
};

/* Returns false if @mapping has none, or is not the one of its file that stands for it. */
bool walker_of(const struct mapping *mapping, struct walker *walker);
