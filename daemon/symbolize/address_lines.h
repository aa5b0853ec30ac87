/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds demangled names, source lines and inlined calls for addresses, from helpers or Go's
 * pclntab, and caches them in the file's tables. Only the thread that symbolizes may call this.
 */
#pragma once

#include "aggregate/interval.h"
#include "binary/helper_pool.h"
#include "pprof/profile.h"

typedef VEC(uint64_t) address_list;

enum lines_wanted {
	LINES_NONE,
	LINES_WHEN_DUE, /* DWARF reads are rate-limited, so a new address may lack its line */
	LINES_NOW,
};

struct address_lines {
	uint64_t key; /* the address; or without DWARF, where the function's symbol is in memory */
	uint32_t count;
	struct profile_line lines[]; /* the innermost first; a name may be empty */
};

static inline bool go_lines_known(const struct file_tables *tables)
{
	return tables->go.version && tables->go.funcdata.left;
}

/* Caches the lines of @addresses, and may wait for a helper. Reorders and shortens the list. */
void address_lines_find(struct pool *pool, const struct interval_mapping *mapping,
			address_list *addresses, enum lines_wanted lines);

/* Returns the cached lines, or NULL if only the symbol's name is known. */
const struct address_lines *address_lines_of(const struct file_tables *tables, uint64_t address);

/* As tables_function(), with the symbols of a fetched debug file too. */
const char *symbol_of(const struct file_tables *tables, uint64_t address, uint64_t *start);

/* Loads the tables of the file at @mapping->path, which need not be mapped. Warns on failure. */
void load_debug_file(struct pool *pool, struct interval_mapping *mapping);
