/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What helpers say about addresses in an image: readable names, lines and inlined calls. An answer
 * lasts for the image's life. Naming thread.
 */
#pragma once

#include "aggregate/interval.h"
#include "binary/helper_pool.h"
#include "pprof/profile.h"

typedef VEC(uint64_t) address_list;

enum lines_wanted {
	LINES_NONE,
	LINES_WHEN_DUE, /* a new address may lack its line until DWARF is next worth reading */
	LINES_NOW,
};

struct address_lines {
	uint64_t address;
	uint32_t count;
	bool from_dwarf;
	struct profile_line lines[]; /* the innermost first; a name may be empty */
};

/* Waits for a helper, if any of @addresses needs one. Reorders and shortens the list. */
void address_lines_find(struct pool *pool, const struct interval_mapping *mapping,
			address_list *addresses, enum lines_wanted lines);

/* Returns NULL where the symbol's name says all that is known. */
const struct address_lines *address_lines_of(const struct file_tables *tables, uint64_t address);

/* As tables_function(), with the symbols of a fetched debug file too. */
const char *symbol_of(const struct file_tables *tables, uint64_t address, uint64_t *start);

/* Fills in @mapping from its path, which no task need have mapped. It warns if it gives no image.
 */
void load_debug_file(struct pool *pool, struct interval_mapping *mapping);
