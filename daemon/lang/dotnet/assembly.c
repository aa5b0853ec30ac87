// SPDX-License-Identifier: Apache-2.0
/* Reads names from the metadata of a loaded assembly, as ECMA-335 defines it. */
#include <stdio.h>

#include "lang/dotnet/dotnet.h"

#define PE_HEADER_AT 0x3c
#define SECTION_SIZE 40
#define SECTIONS_MAX 96
#define PE32_PLUS 0x20b
#define CLI_DIRECTORY 14
#define METADATA_MAGIC 0x424a5342
#define STREAMS_MAX 8
#define TABLES 64
#define NESTING_MAX 4
#define PART_MAX (TEXT_MAX / 4)

enum {
	TABLE_TYPES = 2,
	TABLE_METHODS = 6,
	TABLE_NESTINGS = 0x29,
};

/*
 * The columns of each table up to NestedClass. A digit is a size in bytes. s, g and b index the
 * string, GUID and blob heaps. Any other letter is one of the indexes below.
 */
static const char *const columns[TABLE_NESTINGS + 1] = {
	"2sggg", "Rss",	 "4ssTFM", "F",	    "2sb",  "M",	 "422sbP", "P",	  "22s",
	"DT",	 "Nsb",	 "2Kb",	   "AYb",   "Hb",   "2Sb",	 "24D",	   "4F",  "b",
	"DE",	 "E",	 "2sT",	   "DQ",    "Q",    "2sb",	 "2MV",	   "DOO", "s",
	"b",	 "2WsU", "4F",	   "44",    "4",    "422224bss", "4",	   "444", "22224bssb",
	"4X",	 "444X", "4sb",	   "44ssI", "44sI", "DD",
};

/* The tables that each kind of index refers to. A coded index picks one with its @tag_bits. */
static const struct {
	char letter;
	uint8_t tag_bits, count, tables[22];
} indexes[] = {
	{ 'D', 0, 1, { 2 } },
	{ 'F', 0, 1, { 4 } },
	{ 'M', 0, 1, { 6 } },
	{ 'P', 0, 1, { 8 } },
	{ 'E', 0, 1, { 20 } },
	{ 'Q', 0, 1, { 23 } },
	{ 'U', 0, 1, { 26 } },
	{ 'X', 0, 1, { 35 } },
	{ 'T', 2, 3, { 2, 1, 27 } },
	{ 'K', 2, 3, { 4, 8, 23 } },
	{ 'A', 5, 22, { 6,  4,	1,  2,	8,  9,	10, 0,	14, 23, 20,
			17, 26, 27, 32, 35, 38, 39, 40, 42, 44, 43 } },
	{ 'H', 1, 2, { 4, 8 } },
	{ 'S', 2, 3, { 2, 6, 32 } },
	{ 'N', 3, 5, { 2, 1, 26, 6, 27 } },
	{ 'V', 1, 2, { 20, 23 } },
	{ 'O', 1, 2, { 6, 10 } },
	{ 'W', 1, 2, { 4, 6 } },
	{ 'I', 2, 3, { 38, 35, 39 } },
	{ 'Y', 3, 2, { 6, 10 } },
	{ 'R', 2, 4, { 0, 26, 35, 1 } },
};

struct image_view {
	uint64_t base, sections;
	size_t section_count; /* 0 if the sections are at their virtual addresses */
};

static uint64_t address_of(struct jit *jit, const struct image_view *view, uint32_t relative)
{
	for (size_t i = 0; i < view->section_count; i++) {
		uint64_t section = view->sections + i * SECTION_SIZE;
		uint32_t within = relative - jit_int(jit, section + 12);

		if (within < (uint32_t)jit_int(jit, section + 16))
			return view->base + (uint32_t)jit_int(jit, section + 20) + within;
	}
	return view->base + relative;
}

static uint64_t find_metadata(struct jit *jit, uint64_t base, bool is_mapped)
{
	uint64_t header = base + (uint32_t)jit_int(jit, base + PE_HEADER_AT),
		 optional = header + 24;
	uint64_t directories = optional + (jit_short(jit, optional) == PE32_PLUS ? 112 : 96);
	struct image_view view = { base, optional + jit_short(jit, header + 20),
				   is_mapped ? 0 : MIN(jit_short(jit, header + 6), SECTIONS_MAX) };
	uint64_t cli =
		address_of(jit, &view, jit_int(jit, directories + 8 * (uint64_t)CLI_DIRECTORY));

	return address_of(jit, &view, jit_int(jit, cli + 8));
}

static uint64_t find_stream(struct jit *jit, uint64_t root, const char *wanted)
{
	uint64_t at = root + 20 + (uint32_t)jit_int(jit, root + 12);
	size_t count = jit_short(jit, at - 2);
	char name[32];

	for (size_t i = 0; i < MIN(count, STREAMS_MAX); i++) {
		if (!strcmp(jit_string(jit, at + 8, name, sizeof(name)), wanted))
			return root + (uint32_t)jit_int(jit, at);
		at += 8 + roundup(strlen(name) + 1, 4);
	}
	return 0;
}

static uint8_t column_size(char column, const uint32_t *counts, uint8_t wide_heaps)
{
	static const char heaps[] = "sgb";
	const char *heap = strchr(heaps, column);
	bool wide = heap && wide_heaps >> (heap - heaps) & 1;

	if (column <= '9')
		return column - '0';
	for (size_t i = 0; i < ARRAY_SIZE(indexes); i++) {
		for (size_t t = 0; indexes[i].letter == column && t < indexes[i].count; t++)
			wide |= counts[indexes[i].tables[t]] >> (16 - indexes[i].tag_bits) != 0;
	}
	return wide ? 4 : 2;
}

bool assembly_open(struct jit *jit, uint64_t base, bool is_mapped, struct assembly *assembly)
{
	uint64_t root = find_metadata(jit, base, is_mapped), stream = find_stream(jit, root, "#~");
	uint64_t present = jit_word(jit, stream + 8), at = stream + 24;
	uint8_t wide_heaps = jit_byte(jit, stream + 6);
	struct metadata_table tables[ARRAY_SIZE(columns)] = { 0 };
	uint32_t counts[TABLES] = { 0 };

	if (jit_int(jit, root) != METADATA_MAGIC || !stream)
		return false;
	for (size_t i = 0; i < TABLES; i++) {
		counts[i] = present >> i & 1 ? jit_int(jit, at) : 0;
		at += (present >> i & 1) * sizeof(*counts);
	}
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		tables[i] = (struct metadata_table){ at, counts[i], 0 };
		for (const char *column = columns[i]; *column; column++)
			tables[i].row_size += column_size(*column, counts, wide_heaps);
		at += (uint64_t)tables[i].row_size * counts[i];
	}
	*assembly = (struct assembly){ find_stream(jit, root, "#Strings"),
				       tables[TABLE_TYPES],
				       tables[TABLE_METHODS],
				       tables[TABLE_NESTINGS],
				       column_size('s', counts, wide_heaps),
				       column_size('D', counts, wide_heaps),
				       column_size('M', counts, wide_heaps) };
	return assembly->strings;
}

/* Rows count from 1. */
static uint32_t cell(struct jit *jit, const struct metadata_table *table, uint32_t row,
		     size_t offset, size_t size)
{
	uint64_t address = table->address + (uint64_t)(row - 1) * table->row_size + offset;

	return row - 1 < table->count ? remote_uint(&jit->remote, address, size) : 0;
}

/* The table is sorted by the inner type. */
static uint32_t outer_of(struct jit *jit, const struct assembly *assembly, uint32_t type)
{
	const struct metadata_table *table = &assembly->nestings;
	size_t size = assembly->type_size;
	uint32_t row = 1 + bisect(i, table->count, cell(jit, table, i + 1, 0, size) < type);

	if (row > table->count || cell(jit, table, row, 0, size) != type)
		return 0;
	return cell(jit, table, row, size, size);
}

/* Appends a string from a table, and then @separator, unless that string is empty. */
static bool append(struct jit *jit, const struct assembly *assembly, char *name, uint32_t index,
		   const char *separator)
{
	size_t length = strlen(name);
	char part[PART_MAX];

	if (*jit_string(jit, assembly->strings + index, part, sizeof(part)))
		snprintf(name + length, TEXT_MAX - length, "%s%s", part, separator);
	return *part;
}

/* A type's row ends in its first method. Its methods run up to the next type's. */
static bool has_method(struct jit *jit, const struct assembly *assembly, uint32_t type,
		       uint32_t method)
{
	const struct metadata_table *types = &assembly->types;
	size_t size = assembly->method_size, offset = types->row_size - size;

	return type - 1 < types->count && method >= cell(jit, types, type, offset, size) &&
	       (type == types->count || method < cell(jit, types, type + 1, offset, size));
}

bool assembly_name(struct jit *jit, const struct assembly *assembly, uint32_t type, uint32_t method,
		   char *name)
{
	const struct metadata_table *types = &assembly->types;
	size_t size = assembly->string_size, depth = 1;
	uint32_t nest[NESTING_MAX + 1] = { type };

	if (!has_method(jit, assembly, type, method))
		return false;
	while (depth < NESTING_MAX && (nest[depth] = outer_of(jit, assembly, nest[depth - 1])))
		depth++;
	*name = '\0';
	append(jit, assembly, name, cell(jit, types, nest[depth - 1], 4 + size, size), ".");
	while (depth--)
		append(jit, assembly, name, cell(jit, types, nest[depth], 4, size),
		       depth ? "+" : ".");
	return append(jit, assembly, name, cell(jit, &assembly->methods, method, 8, size), "");
}
