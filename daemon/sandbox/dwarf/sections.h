/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Hands libdw the sections that we choose, already inflated. So it reads every compression and a
 * slice of a package, inflates nothing that is of no use here, and finds no link to another file.
 * What is inflated is never freed. Sandbox only.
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

/* With @is_split, reads the sections whose names end in .dwo. */
int dwarf_sections_read(Elf *elf, bool is_split, struct dwarf_sections *sections,
			struct error *error);

/* Borrows the bytes. Returns NULL if they hold no DWARF. */
Dwarf *dwarf_sections_open(const struct dwarf_sections *sections);

/* Takes NULL. */
void dwarf_sections_close(Dwarf *dwarf);
