// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/shared.h"

#include <dwarf.h>
#include <stdio.h>

#define REFERENCES_MAX 16

static struct reader read_section(Elf *elf, const char *name)
{
	struct reader bytes = { 0 };
	struct error ignored;

	dwarf_section_read(elf, elf_file_section(elf, name), &bytes, &ignored);
	return bytes;
}

static bool read_id(struct reader bytes, struct shared_link *link)
{
	if (bytes.failed || !bytes.left || bytes.left > BUILD_ID_MAX)
		return false;
	for (size_t i = 0; i < bytes.left; i++)
		snprintf(link->id + 2 * i, 3, "%02x", bytes.at[i]);
	return true;
}

/* In DWARF 5, both the debug file and its shared file have a .debug_sup section. */
static bool read_supplement(Elf *elf, bool is_shared, struct shared_link *link)
{
	struct reader bytes = read_section(elf, ".debug_sup");

	if (reader_uint(&bytes, 2) != 5 || reader_uint(&bytes, 1) != is_shared)
		return false;
	link->name = reader_string(&bytes);
	reader_uint(&bytes, 1);
	return read_id(bytes, link);
}

bool shared_dwarf_link(Elf *elf, struct shared_link *link)
{
	struct reader bytes = read_section(elf, ".gnu_debugaltlink");

	link->name = reader_string(&bytes);
	return read_id(bytes, link) || read_supplement(elf, false, link);
}

bool shared_dwarf_is(Elf *elf, const char *id)
{
	struct debug_id debug_id;
	struct shared_link own;

	if (read_supplement(elf, true, &own))
		return !strcmp(own.id, id);
	elf_file_identify(elf, &debug_id);
	return !strcmp(debug_id.build_id, id) &&
	       (elf_file_section(elf, ".debug_info") || elf_file_section(elf, ".debug_str"));
}

Dwarf *shared_dwarf_open(int fd)
{
	struct dwarf_sections sections = { 0 };
	struct error ignored;
	Elf *elf = fd < 0 ? NULL : elf_file_unpack(fd, &ignored);

	if (!elf || dwarf_sections_read(elf, false, &sections, &ignored))
		return NULL;
	/* The file may have only strings, and libdw refuses one with no units and no lines. */
	if (!sections.at[DWARF_LINE].left)
		sections.at[DWARF_LINE] = reader_of("", 1);
	return dwarf_sections_open(&sections);
}

static Dwarf_Die *follow(Dwarf_Attribute *reference, Dwarf_Die *result)
{
	size_t size = reference->form == DW_FORM_ref_sup4 ? 4 : 8;
	struct reader offset = reader_of(reference->valp, size);

	if (reference->form != DW_FORM_ref_sup4 && reference->form != DW_FORM_ref_sup8)
		return dwarf_formref_die(reference, result);
	return dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(reference->cu)),
			    reader_uint(&offset, size), result);
}

/* Returns false if @die has no reference to the entry that describes it further. */
static bool find_reference(Dwarf_Die *die, Dwarf_Attribute *reference)
{
	return dwarf_attr(die, DW_AT_abstract_origin, reference) ||
	       dwarf_attr(die, DW_AT_specification, reference);
}

bool shared_dwarf_dangles(Dwarf_Die die)
{
	Dwarf_Attribute reference;

	for (int i = 0; i < REFERENCES_MAX && find_reference(&die, &reference); i++) {
		if (!follow(&reference, &die) || dwarf_tag(&die) <= 0)
			return true;
	}
	return false;
}

Dwarf_Attribute *shared_dwarf_attribute(Dwarf_Die *die, unsigned int name, Dwarf_Attribute *result)
{
	Dwarf_Die referenced;

	for (int i = 0; die && i < REFERENCES_MAX; i++) {
		if (dwarf_attr(die, name, result))
			return result;
		if (!find_reference(die, result))
			break;
		die = follow(result, &referenced);
	}
	return NULL;
}
