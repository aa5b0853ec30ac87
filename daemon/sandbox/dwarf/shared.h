/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the file into which dwz moves the DWARF that several debug files share. Sandbox only. */
#pragma once

#include "sandbox/dwarf/sections.h"

struct shared_link {
	char id[2 * BUILD_ID_MAX + 1]; /* in hexadecimal: a build id, or DWARF 5's checksum */
	const char *name;
};

/* Returns false if @elf, which may be NULL, refers to no such file. */
bool shared_dwarf_link(Elf *elf, struct shared_link *link);

/* Whether @elf is the shared file with that @id. */
bool shared_dwarf_is(Elf *elf, const char *id);

/* Returns NULL if @fd is -1, or cannot be read. */
Dwarf *shared_dwarf_open(int fd);

/* Whether one of the references that shared_dwarf_attribute() follows leads to no entry. */
bool shared_dwarf_dangles(Dwarf_Die die);

/* Replaces dwarf_attr_integrate(), which follows DWARF 5's references into the wrong file. */
Dwarf_Attribute *shared_dwarf_attribute(Dwarf_Die *die, unsigned int name, Dwarf_Attribute *result);
