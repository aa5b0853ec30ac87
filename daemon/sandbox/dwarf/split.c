// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/split.h"

#include <dwarf.h>

#define INDEX_HEADER_SIZE 16
#define RANGES_PADDING 16 /* to dwarf_ranges(), the offsets 0 and 1 mean other things */

/* The standard's DW_SECT_ numbers, which older headers lack. */
enum {
	COLUMN_INFO = 1,
	COLUMN_ABBREV = 3,
	COLUMN_STR_OFFSETS = 6,
	COLUMN_RNGLISTS = 8
};

struct opened_file {
	int fd;
	Elf *elf; /* NULL if it cannot be read */
	struct dwarf_sections sections;
	struct reader index; /* .debug_cu_index, in a .dwp package */
};

static Dwarf_Attribute *either(Dwarf_Die *unit, unsigned int standard, unsigned int gnu,
			       Dwarf_Attribute *attribute)
{
	return dwarf_attr(unit, standard, attribute) ?: dwarf_attr(unit, gnu, attribute);
}

bool skeleton_read(Dwarf_Die *unit, struct skeleton *skeleton)
{
	Dwarf_Attribute attribute;

	if (!either(unit, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute))
		return false;
	*skeleton = (struct skeleton){ .name = dwarf_formstring(&attribute) ?: "" };
	skeleton->directory = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)) ?: "";
	dwarf_cu_info(unit->cu, NULL, NULL, NULL, NULL, &skeleton->id, NULL, NULL);
	dwarf_lowpc(unit, &skeleton->low_pc);
	dwarf_formudata(either(unit, DW_AT_addr_base, DW_AT_GNU_addr_base, &attribute),
			&skeleton->addr_base);
	dwarf_formudata(dwarf_attr(unit, DW_AT_GNU_ranges_base, &attribute),
			&skeleton->ranges_base);
	return true;
}

/* A package serves many units, and is inflated once. */
static const struct opened_file *open_file(struct split_files *files, int fd)
{
	struct opened_file *file = table_get(&files->opened, &fd, sizeof(fd));
	struct error ignored;
	Elf *elf;

	if (file)
		return file;
	file = xzalloc(sizeof(*file));
	file->fd = fd;
	table_put(&files->opened, &file->fd, sizeof(fd), file);
	elf = elf_file_unpack(fd, &ignored);
	if (!dwarf_sections_read(elf, true, &file->sections, &ignored) &&
	    !dwarf_section_read(elf, elf_file_section(elf, ".debug_cu_index"), &file->index,
				&ignored))
		file->elf = elf;
	return file;
}

static uint32_t word_at(struct reader bytes, uint64_t offset)
{
	bytes = reader_from(bytes, offset);
	return reader_u32(&bytes);
}

/* The hash table of DWARF 5, section 7.3.5.3. Rows count from 1, and 0 is for none. */
static uint32_t find_row(struct reader index, uint64_t slots, uint64_t id)
{
	uint64_t mask = slots - 1, slot = id & mask;

	for (uint64_t tries = 0; tries < slots; tries++) {
		struct reader key = reader_from(index, INDEX_HEADER_SIZE + 8 * slot);
		uint32_t row = word_at(index, INDEX_HEADER_SIZE + 8 * slots + 4 * slot);

		if (!row || reader_u64(&key) == id)
			return row;
		slot = (slot + ((id >> 32 & mask) | 1)) & mask;
	}
	return 0;
}

/* GNU's index for DWARF 4 has version 2, and the same column numbers except COLUMN_RNGLISTS. */
static int section_of_column(uint32_t version, uint32_t kind)
{
	switch (kind) {
	case COLUMN_INFO:
		return DWARF_INFO;
	case COLUMN_ABBREV:
		return DWARF_ABBREV;
	case COLUMN_STR_OFFSETS:
		return DWARF_STR_OFFSETS;
	default:
		return kind == COLUMN_RNGLISTS && version == 5 ? DWARF_RNGLISTS : -1;
	}
}

/* Narrows @sections to the slices of the unit @id. All units share the strings. */
static bool slice_package(const struct opened_file *file, uint64_t id,
			  struct dwarf_sections *sections)
{
	struct reader header = file->index;
	uint64_t version = reader_u32(&header), columns = reader_u32(&header);
	uint64_t units = reader_u32(&header), slots = reader_u32(&header);
	uint64_t row = find_row(file->index, slots, id), kinds = INDEX_HEADER_SIZE + 12 * slots;

	if ((version != 2 && version != 5) || !row || row > units || columns > UINT8_MAX)
		return false;
	memset(sections, 0, sizeof(*sections));
	sections->at[DWARF_STR] = file->sections.at[DWARF_STR];
	for (uint64_t i = 0; i < columns; i++) {
		int which = section_of_column(version, word_at(file->index, kinds + 4 * i));
		uint32_t offset = word_at(file->index, kinds + 4 * (row * columns + i));
		uint32_t size = word_at(file->index, kinds + 4 * ((units + row) * columns + i));

		if (which < 0 || !size)
			continue;
		sections->at[which] = reader_from(file->sections.at[which], offset);
		if (sections->at[which].left < size)
			return false;
		sections->at[which].left = size;
	}
	return true;
}

static bool find_in_sections(const struct dwarf_sections *sections, uint64_t id,
			     struct split_unit *unit)
{
	Dwarf *dwarf = dwarf_sections_open(sections);
	uint64_t found;
	uint8_t type;

	unit->rnglists = sections->at[DWARF_RNGLISTS];
	for (Dwarf_CU *next = NULL;
	     !dwarf_get_units(dwarf, next, &next, &unit->version, &type, &unit->die, NULL);) {
		if (!dwarf_cu_info(next, NULL, NULL, NULL, NULL, &found, NULL,
				   &unit->offset_size) &&
		    found == id && type == DW_UT_split_compile)
			return true;
	}
	dwarf_sections_close(dwarf);
	return false;
}

static bool find_unit(const struct opened_file *file, uint64_t id, struct reader addresses,
		      struct reader ranges, struct split_unit *unit)
{
	struct dwarf_sections sections = file->sections;
	struct error ignored;

	if (!file->elf || (file->index.left && !slice_package(file, id, &sections)))
		return false;
	sections.at[DWARF_ADDR] = addresses;
	sections.at[DWARF_RANGES] = ranges;
	if (file->index.left)
		return find_in_sections(&sections, id, unit);
	/* With -fdebug-types-section, each type has its own .debug_info.dwo section. */
	for (Elf_Scn *info = NULL;
	     (info = elf_file_next_section(file->elf, info, ".debug_info.dwo"));) {
		if (!dwarf_section_read(file->elf, info, &sections.at[DWARF_INFO], &ignored) &&
		    find_in_sections(&sections, id, unit))
			return true;
	}
	return false;
}

bool split_file_holds(struct split_files *files, int fd, uint64_t id)
{
	struct split_unit unit;

	if (!find_unit(open_file(files, fd), id, reader_of(NULL, 0), reader_of(NULL, 0), &unit))
		return false;
	dwarf_sections_close(dwarf_cu_getdwarf(unit.die.cu));
	return true;
}

bool split_unit_open(struct split_unit *unit, struct split_files *files, int fd,
		     const struct skeleton *skeleton, const struct dwarf_sections *program)
{
	struct reader ranges = program->at[DWARF_RANGES];

	if (ranges.left && !files->padded_ranges.left) {
		uint8_t *padded = xzalloc(RANGES_PADDING + ranges.left);

		memcpy(padded + RANGES_PADDING, ranges.at, ranges.left);
		files->padded_ranges = reader_of(padded, RANGES_PADDING + ranges.left);
	}
	*unit = (struct split_unit){ .skeleton = skeleton };
	return find_unit(open_file(files, fd), skeleton->id,
			 reader_from(program->at[DWARF_ADDR], skeleton->addr_base),
			 files->padded_ranges, unit);
}

/* Ranges count from the skeleton's low_pc. libdw takes our @base only with a nonzero offset. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, Dwarf_Addr *base)
{
	uint64_t table = unit->offset_size == 8 ? 20 : 12; /* it follows the section's header */
	Dwarf_Attribute attribute;
	struct reader entry;
	Dwarf_Word value;

	if (!dwarf_attr(die, DW_AT_ranges, &attribute))
		return 0;
	if (dwarf_formudata(&attribute, &value))
		return -1;
	*base = unit->skeleton->low_pc;
	if (unit->version < 5)
		return (ptrdiff_t)(RANGES_PADDING + unit->skeleton->ranges_base + value);
	if (attribute.form != DW_FORM_rnglistx)
		return (ptrdiff_t)value;
	entry = reader_from(unit->rnglists, table + value * unit->offset_size);
	value = unit->offset_size == 8 ? reader_u64(&entry) : reader_u32(&entry);
	return entry.failed ? -1 : (ptrdiff_t)(table + value);
}
