// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/sections.h"

#include <stdio.h>
#include <stdlib.h>

/* This is also the table of section names in the ELF files that libdw is given. */
static const char names[DWARF_SECTIONS + 1][24] = {
	[DWARF_INFO] = ".debug_info",	      [DWARF_ABBREV] = ".debug_abbrev",
	[DWARF_STR] = ".debug_str",	      [DWARF_STR_OFFSETS] = ".debug_str_offsets",
	[DWARF_RNGLISTS] = ".debug_rnglists", [DWARF_RANGES] = ".debug_ranges",
	[DWARF_ADDR] = ".debug_addr",	      [DWARF_LINE] = ".debug_line",
	[DWARF_LINE_STR] = ".debug_line_str", [DWARF_SECTIONS] = ".shstrtab",
};

int dwarf_section_read(Elf *elf, Elf_Scn *section, struct reader *bytes, struct error *error)
{
	const char *problem = elf_file_inflate(elf, section);
	uint64_t address;

	if (problem)
		return fail(error, "its DWARF cannot be inflated: %s (%s)", problem,
			    "store it uncompressed, or use --no-lines");
	*bytes = elf_file_contents(section, &address);
	return 0;
}

int dwarf_sections_read(Elf *elf, bool is_split, struct dwarf_sections *sections,
			struct error *error)
{
	size_t count = is_split ? DWARF_RNGLISTS + 1 : DWARF_SECTIONS;
	char name[sizeof(*names) + 8];

	for (size_t i = 0; i < count; i++) {
		if (sections->at[i].at)
			continue;
		snprintf(name, sizeof(name), "%.23s%s", names[i], is_split ? ".dwo" : "");
		if (dwarf_section_read(elf, elf_file_section(elf, name), &sections->at[i], error))
			return -1;
	}
	return 0;
}

/* An ELF file of empty sections. We then point libelf's Elf_Data for each at the real bytes. */
struct empty_file {
	Elf64_Ehdr header;
	Elf64_Shdr null, sections[DWARF_SECTIONS], name_table;
	char names[sizeof(names)];
};

Dwarf *dwarf_sections_open(const struct dwarf_sections *sections)
{
	struct empty_file file = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_version = EV_CURRENT,
			    .e_shoff = offsetof(struct empty_file, null),
			    .e_shentsize = sizeof(Elf64_Shdr),
			    .e_shnum = DWARF_SECTIONS + 2,
			    .e_shstrndx = DWARF_SECTIONS + 1 },
		.name_table = { .sh_name = DWARF_SECTIONS * sizeof(*names),
				.sh_type = SHT_STRTAB,
				.sh_offset = offsetof(struct empty_file, names),
				.sh_size = sizeof(names) },
	};
	Elf *elf;

	memcpy(file.names, names, sizeof(names));
	for (size_t i = 0; i < DWARF_SECTIONS; i++)
		file.sections[i] =
			(Elf64_Shdr){ .sh_name = i * sizeof(*names), .sh_type = SHT_PROGBITS };
	elf = elf_memory(xduplicate(&file, sizeof(file)), sizeof(file));
	for (size_t i = 0; i < DWARF_SECTIONS; i++) {
		/* Whether libdw reads the raw or the converted data depends on its version. */
		Elf_Data *raw = elf_rawdata(elf_getscn(elf, i + 1), NULL);
		Elf_Data *data = elf_getdata(elf_getscn(elf, i + 1), NULL);

		if (!raw || !data)
			return NULL;
		raw->d_buf = data->d_buf = (void *)sections->at[i].at;
		raw->d_size = data->d_size = sections->at[i].left;
	}
	return dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}

void dwarf_sections_close(Dwarf *dwarf)
{
	Elf *elf = dwarf_getelf(dwarf);
	char *file = elf_rawfile(elf, NULL);

	dwarf_end(dwarf);
	elf_end(elf);
	free(file);
}
