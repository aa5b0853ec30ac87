/* SPDX-License-Identifier: Apache-2.0 */
/* Prepares walker programs and reads their output, which is untrusted target data. Drain thread. */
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

/* The output of one walker. */
struct walker_result {
	const struct file_version *version; /* of the file that the walker belongs to */
	struct reader items;
};

/* Gives the next walker's output. Skips walkers of files that only a related process maps. */
bool items_next_result(struct reader *items, const struct space *space,
		       struct walker_result *walked);

/* Returns false unless @item is a complete PYROPROF_ITEM_ABSENT. */
bool item_absence(struct item item, struct pyroprof_absence *absence);

/* A file's walker program, relocated for one process. */
struct walker {
	uint64_t id; /* an address in the file's code */
	const struct file_tables *tables;
	size_t count;
	struct pyroprof_step steps[PYROPROF_MAX_STEPS];
};

/* Returns 0 if the file has no walker, or if @mapping lacks its first code segment. */
size_t walker_count(const struct mapping *mapping);

/* @number is below walker_count(). */
void walker_of(const struct mapping *mapping, size_t number, struct walker *walker);
