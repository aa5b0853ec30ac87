/* SPDX-License-Identifier: Apache-2.0 */
/* Collects a file's extracted tables, and writes them. Sandbox only, so nothing is ever freed. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "model/tables_format.h"

/* Of the symbols at one address, the one with the lowest rank gives the name. */
enum rank {
	RANK_GLOBAL,
	RANK_WEAK,
	RANK_LOCAL,
	RANK_DERIVED,
	RANK_NAMELESS
};

/* Set in a symbol's size when the other bits are only an upper bound. */
#define UNSIZED (UINT32_C(1) << 31)

struct builder_symbol {
	uint64_t start;
	uint32_t size;
	enum rank rank;
	const char *name;
};

struct tables_builder {
	bool without_allocator;
	struct tables_info info;
	struct builder_part {
		const void *bytes;
		size_t size;
		uint64_t address;
	} parts[PART_COUNT];
	VEC(struct builder_symbol) symbols;
	struct arena names; /* those that are not in the file */
};

/*
 * A symbol with no @size takes that of another at its address, or else ends at the next one or at
 * @limit. @name is borrowed, and any version is dropped from it.
 */
void builder_add_symbol(struct tables_builder *builder, uint64_t start, uint64_t size,
			uint64_t limit, const char *name, enum rank rank);

/* The address of the function @name, or 0. */
uint64_t builder_function(const struct tables_builder *builder, const char *name);

/* The executable segment that holds @address, or NULL. */
const struct segment *builder_segment(const struct tables_builder *builder, uint64_t address);

/* Gives the bounds of the smallest function of known size that holds @address, or zeros. */
void builder_extent(const struct tables_builder *builder, uint64_t address, uint64_t *start,
		    uint64_t *end);

int builder_write(struct tables_builder *builder, int fd, uint32_t *checksum, struct error *error);
