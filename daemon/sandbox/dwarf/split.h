/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads split DWARF, which leaves in the program only a skeleton of each unit, with its lines and
 * addresses. The functions are in a .dwo or .o file, or in a .dwp package. libdw would open such a
 * file itself, in our root, and knows packages only from 0.191. So we give it each split unit as a
 * file of its own, with that unit's slices of the program's sections. Sandbox only.
 */
#pragma once

#include "base/table.h"
#include "sandbox/dwarf/sections.h"

struct skeleton {
	uint64_t id;
	const char *name, *directory; /* the split file's name, and its build directory or "" */
	Dwarf_Addr low_pc;
	Dwarf_Word addr_base, ranges_base;
};

/* The split files that one program's units share. Starts zeroed, and is never freed. */
struct split_files {
	struct table opened; /* by descriptor */
	struct reader padded_ranges;
};

struct split_unit {
	Dwarf_Die die;
	bool has_bad_ranges; /* the caller sets this if some address ranges cannot be read */

	/* Private. */
	const struct skeleton *skeleton;
	struct reader rnglists;
	Dwarf_Half version;
	uint8_t offset_size;
};

/* Returns false if @unit is not a skeleton. */
bool skeleton_read(Dwarf_Die *unit, struct skeleton *skeleton);

/* Whether @fd has the split unit with that @id. */
bool split_file_holds(struct split_files *files, int fd, uint64_t id);

/* Borrows @skeleton. @program has the sections of the file that holds the skeleton. */
bool split_unit_open(struct split_unit *unit, struct split_files *files, int fd,
		     const struct skeleton *skeleton, const struct dwarf_sections *program);

/* Returns the offset, and sets the @base, with which to begin dwarf_ranges(); or returns -1. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, Dwarf_Addr *base);
