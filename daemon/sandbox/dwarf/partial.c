// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/partial.h"

#include <dwarf.h>

#include "sandbox/elf/inflater.h"

/* A unit that .debug_aranges lists. It is inflated together with any unlisted ones after it. */
struct listed_unit {
	uint64_t offset;
	bool is_wanted;
};

typedef VEC(struct listed_unit) unit_list;

struct __attribute__((packed)) empty_unit {
	uint32_t length;
	uint16_t version;
	uint32_t abbreviations;
	uint8_t address_size, null_entry;
};

/* Sets @covered for each of @addresses in the range. Returns whether there is one. */
static bool cover(const u64_list *addresses, bool *covered, uint64_t start, uint64_t size)
{
	size_t first = bisect(i, addresses->len, addresses->at[i] < start), end = first;

	while (end < addresses->len && addresses->at[end] - start < size)
		covered[end++] = true;
	return end > first;
}

/*
 * dwarf_getaranges() reads the header of every unit, and so needs all of them inflated. This reads
 * only the usual form, with 32-bit offsets and 64-bit addresses, and returns false for any other.
 */
static bool read_aranges(struct reader table, const u64_list *addresses, bool *covered,
			 unit_list *units)
{
	while (table.left) {
		uint32_t length = reader_u32(&table);
		struct reader set = reader_of(reader_take(&table, length), length);
		uint64_t version = reader_uint(&set, 2);
		struct listed_unit unit = { .offset = reader_u32(&set) };

		/* These are the sizes of an address and of a segment, and then padding. */
		if (version != 2 || reader_uint(&set, 2) != sizeof(uint64_t) ||
		    !reader_take(&set, 4))
			return false;
		while (set.left) {
			uint64_t start = reader_u64(&set), size = reader_u64(&set);

			/* The linker moves code that it discards to address 0 or 1. */
			unit.is_wanted |= start > 1 && cover(addresses, covered, start, size);
		}
		vec_push(units, unit);
	}
	return true;
}

/* The linker's stubs are in no unit. */
static void cover_stubs(Elf *elf, const u64_list *addresses, bool *covered)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    starts_with(elf_file_section_name(elf, &header), ".plt"))
			cover(addresses, covered, header.sh_addr, header.sh_size);
	}
}

static int compare_units(const void *left, const void *right)
{
	const struct listed_unit *a = left, *b = right;

	return compare_u64(a->offset, b->offset);
}

/* Returns false if an address may be in a unit that is not listed, as Clang's are not. */
static bool list_units(Elf *elf, const u64_list *addresses, unit_list *units)
{
	bool *covered = xzalloc(addresses->len), listed;
	struct reader table;
	struct error ignored;

	cover_stubs(elf, addresses, covered);
	listed = !dwarf_section_read(elf, elf_file_section(elf, ".debug_aranges"), &table,
				     &ignored) &&
		 read_aranges(table, addresses, covered, units) && units->len &&
		 !memchr(covered, false, addresses->len);
	free(covered);
	vec_sort(units, compare_units);
	return listed;
}

static bool add_empty_unit(struct inflater *info, size_t offset, size_t size)
{
	const struct empty_unit empty = { .length = size - sizeof(empty.length),
					  .version = 4,
					  .address_size = sizeof(uint64_t) };

	if (size >= sizeof(empty))
		memcpy((uint8_t *)inflater_bytes(info).at + offset, &empty, sizeof(empty));
	return size >= sizeof(empty);
}

/* Returns the length of .debug_info up to the end of the last wanted unit; or 0 on failure. */
static size_t inflate_units(struct inflater *info, const unit_list *units)
{
	struct reader all = inflater_bytes(info);
	/* dwz puts the entries that units share before the first listed one. */
	size_t done = units->at[0].offset;

	if (units->at[units->len - 1].offset >= all.left || !inflater_fill(info, 0, done))
		return 0;
	for (size_t i = 0; i < units->len; i++) {
		size_t start = units->at[i].offset, gap = start - done;
		size_t end = i + 1 < units->len ? units->at[i + 1].offset : all.left;

		if (!units->at[i].is_wanted)
			continue;
		if (start == end || (gap && !add_empty_unit(info, done, gap)) ||
		    !inflater_fill(info, start, end))
			return 0;
		done = end;
	}
	/* If only stubs were asked for, libdw still needs one unit. */
	return !done && add_empty_unit(info, 0, all.left) ? all.left : done;
}

void partial_dwarf_begin(struct partial_dwarf *partial, Elf *elf, const u64_list *addresses,
			 struct dwarf_sections *sections)
{
	unit_list units = { 0 };
	size_t size = 0;

	*partial = (struct partial_dwarf){
		.info = elf_file_inflater(elf, elf_file_section(elf, ".debug_info")),
	};
	if (partial->info && list_units(elf, addresses, &units))
		size = inflate_units(partial->info, &units);
	vec_free(&units);
	if (!size) {
		partial_dwarf_end(partial, sections);
		return;
	}
	sections->at[DWARF_INFO] = reader_of(inflater_bytes(partial->info).at, size);
	partial->lines = elf_file_inflater(elf, elf_file_section(elf, ".debug_line"));
	if (partial->lines)
		sections->at[DWARF_LINE] = inflater_bytes(partial->lines);
}

static int compare_offsets(const void *a, const void *b)
{
	return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* A table begins with its length. In 64-bit DWARF that field is all ones, which fills the rest. */
static bool inflate_line_table(struct inflater *lines, uint64_t offset)
{
	struct reader table = reader_from(inflater_bytes(lines), offset);

	return inflater_fill(lines, offset, offset + sizeof(uint32_t)) &&
	       inflater_fill(lines, offset, offset + sizeof(uint32_t) + reader_u32(&table));
}

bool partial_dwarf_add_lines(struct partial_dwarf *partial, Dwarf_Die *units, size_t count)
{
	u64_list offsets = { 0 };
	bool sound = true;

	for (size_t i = 0; partial->lines && i < count; i++) {
		Dwarf_Attribute attribute;
		Dwarf_Word offset;

		if (!dwarf_formudata(dwarf_attr(&units[i], DW_AT_stmt_list, &attribute), &offset))
			vec_push(&offsets, offset);
	}
	vec_sort(&offsets, compare_offsets);
	vec_for_each(offset, &offsets)
		sound = sound && inflate_line_table(partial->lines, *offset);
	vec_free(&offsets);
	return sound;
}

void partial_dwarf_end(struct partial_dwarf *partial, struct dwarf_sections *sections)
{
	inflater_free(partial->info);
	inflater_free(partial->lines);
	*partial = (struct partial_dwarf){ 0 };
	sections->at[DWARF_INFO] = sections->at[DWARF_LINE] = reader_of(NULL, 0);
}
