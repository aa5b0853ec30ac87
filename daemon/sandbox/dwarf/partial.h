/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Inflates only the units that cover some addresses, and their line tables, where DWARF is
 * compressed by zlib. Each keeps its offset, and libdw sees an empty unit in place of the units in
 * between. A reference into one of those leads to no entry, and the caller must then read the whole
 * sections. Sandbox only.
 */
#pragma once

#include "sandbox/dwarf/sections.h"

typedef VEC(uint64_t) u64_list;

struct partial_dwarf {
	struct inflater *info; /* NULL if the sections must be read whole */
	struct inflater *lines; /* or NULL */
};

/* Sets the units and the lines in @sections, if .debug_aranges has all the ascending @addresses. */
void partial_dwarf_begin(struct partial_dwarf *partial, Elf *elf, const u64_list *addresses,
			 struct dwarf_sections *sections);

/* Inflates the line tables of @units. Call it once. Returns false if they are corrupt. */
bool partial_dwarf_add_lines(struct partial_dwarf *partial, Dwarf_Die *units, size_t count);

/* Frees the units and the lines, and unsets them in @sections. */
void partial_dwarf_end(struct partial_dwarf *partial, struct dwarf_sections *sections);
