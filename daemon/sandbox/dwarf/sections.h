/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Gives libdw only the sections that we choose, already inflated. It can then read any compression
 * and one unit's slice of a .dwp file, inflates nothing needless, and sees no link to another file.
 * Inflated data is never freed. Sandbox only.
 */
#pragma once

#include <elfutils/libdw.h>

#include "sandbox/elf/elf_file.h"

enum dwarf_section {
	DWARF_INFO,
	DWARF_ABBREV,
	DWARF_STR,
	DWARF_STR_OFFSETS,
	DWARF_RNGLISTS,
	DWARF_RANGES,
	DWARF_ADDR,
	DWARF_LINE,
	DWARF_LINE_STR,
	DWARF_SECTIONS,
};

struct dwarf_sections {
	struct reader at[DWARF_SECTIONS]; /* empty where there is none */
};

/* The inflated bytes of @section, which may be NULL. */
int dwarf_section_read(Elf *elf, Elf_Scn *section, struct reader *bytes, struct error *error);

/* Reads those of @sections that are not yet set. With @is_split, their names end in .dwo. */
int dwarf_sections_read(Elf *elf, bool is_split, struct dwarf_sections *sections,
			struct error *error);

/* Borrows the bytes of @sections. Returns NULL if they hold no DWARF. */
Dwarf *dwarf_sections_open(const struct dwarf_sections *sections);

/* @dwarf may be NULL. */
void dwarf_sections_close(Dwarf *dwarf);
