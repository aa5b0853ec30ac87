// SPDX-License-Identifier: Apache-2.0
#include "binary/pclntab.h"

#define FLAG_TOPFRAME 1
#define FLAG_SPWRITE 2
#define RUNS_MAX (1 << 17) /* in one function */
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

static unsigned int version_of(uint32_t magic)
{
	switch (magic) {
	case 0xfffffffb:
		return 2;
	case 0xfffffffa:
		return 16;
	case 0xfffffff0:
		return 18;
	case 0xfffffff1:
		return 20;
	default:
		return 0;
	}
}

/* From 1.18, addresses are 32-bit offsets from the start of the text. */
static size_t field_size(const struct pclntab *table)
{
	return table->version >= 18 ? sizeof(uint32_t) : sizeof(uint64_t);
}

bool pclntab_open(struct pclntab *table, struct reader bytes, uint64_t text)
{
	struct reader header = bytes, index;

	*table = (struct pclntab){ .version = version_of(reader_u32(&header)) };
	if (reader_uint(&header, 2))
		table->version = 0;
	table->quantum = reader_uint(&header, 1);
	if (reader_uint(&header, 1) != sizeof(uint64_t))
		table->version = 0;
	table->count = reader_u64(&header);
	table->names = table->values = table->functions = bytes;
	table->index = header;
	if (table->version >= 16) {
		reader_u64(&header); /* the number of files */
		if (table->version >= 18) {
			table->text = reader_u64(&header);
			table->text = text ?: table->text;
		}
		table->names = reader_from(bytes, reader_u64(&header));
		table->units = reader_from(bytes, reader_u64(&header));
		table->files = reader_from(bytes, reader_u64(&header));
		table->values = reader_from(bytes, reader_u64(&header));
		table->index = table->functions = reader_from(bytes, reader_u64(&header));
	}
	index = table->index;
	if (!table->count || header.failed ||
	    !reader_array(&index, table->count, 2 * field_size(table)))
		table->version = 0;
	return table->version;
}

/* The index has an address and an offset for each function, and then the last one's end. */
static uint64_t index_field(const struct pclntab *table, uint64_t position)
{
	struct reader field = reader_from(table->index, position * field_size(table));

	return reader_uint(&field, field_size(table));
}

/* Consumes @count 32-bit words of @record. Returns the one at @index, or else @absent. */
static uint32_t take_array(struct reader *record, uint32_t count, uint32_t index, uint32_t absent)
{
	struct reader entry = reader_from(*record, index * sizeof(uint32_t));

	return reader_array(record, count, sizeof(uint32_t)) && index < count ? reader_u32(&entry)
									      : absent;
}

void pclntab_function(const struct pclntab *table, uint64_t number, struct go_function *function)
{
	uint64_t offset = index_field(table, 2 * number + 1);
	struct reader record = reader_from(table->functions, offset + field_size(table)), name;
	uint32_t pcdata_count, funcdata_count;
	uint8_t flags;

	function->start = table->text + index_field(table, 2 * number);
	function->end = table->text + index_field(table, 2 * number + 2);
	name = reader_from(table->names, reader_u32(&record));
	function->name = reader_string(&name);
	reader_array(&record, 2, sizeof(uint32_t)); /* args, deferreturn */
	function->frame_sizes = reader_u32(&record);
	function->files = reader_u32(&record);
	function->lines = reader_u32(&record);
	pcdata_count = reader_u32(&record);
	function->unit = reader_u32(&record);
	function->start_line = table->version >= 20 ? (int32_t)reader_u32(&record) : 0;
	function->id = reader_uint(&record, 1);
	flags = table->version >= 16 ? reader_uint(&record, 1) : 0;
	function->is_top = flags & FLAG_TOPFRAME;
	function->switches_stack = flags & FLAG_SPWRITE;
	funcdata_count = reader_uint(&record, 2) >> 8;
	function->inlined = take_array(&record, pcdata_count, PCDATA_INLINE_INDEX, 0);
	function->inline_tree =
		take_array(&record, funcdata_count, FUNCDATA_INLINE_TREE, GO_NO_FUNCDATA);
}

bool pclntab_find(const struct pclntab *table, uint64_t address, struct go_function *function)
{
	uint64_t wanted = address - table->text, next;

	if (!table->version || wanted >= index_field(table, 2 * table->count))
		return false;
	next = bisect(i, table->count, index_field(table, 2 * i) <= wanted);
	if (!next)
		return false;
	pclntab_function(table, next - 1, function);
	return function->start <= address && address < function->end; /* the sums may wrap */
}

/* A cursor in a pc-value table, which has pairs of a zigzag value delta and a length of code. */
struct value_run {
	struct reader pairs;
	uint32_t value, count;
	uint64_t start, end;
};

static struct value_run first_run(const struct pclntab *table, const struct go_function *function,
				  uint32_t offset)
{
	return (struct value_run){ reader_from(table->values, offset ?: UINT64_MAX), -1, 0, 0,
				   function->start };
}

/* A delta of 0 ends the table, except in the first pair. */
static bool next_run(const struct pclntab *table, struct value_run *run)
{
	uint32_t change = reader_varint(&run->pairs, 32);

	if (run->pairs.failed || (!change && run->count) || ++run->count > RUNS_MAX)
		return false;
	run->value += change & 1 ? ~(change >> 1) : change >> 1;
	run->start = run->end;
	run->end += reader_varint(&run->pairs, 32) * table->quantum;
	return run->end > run->start;
}

static int32_t value_at(const struct pclntab *table, const struct go_function *function,
			uint32_t offset, uint64_t address)
{
	for (struct value_run run = first_run(table, function, offset); next_run(table, &run);) {
		if (address < run.end)
			return (int32_t)run.value;
	}
	return -1;
}

int32_t pclntab_frame_size(const struct pclntab *table, const struct go_function *function,
			   uint64_t address)
{
	return value_at(table, function, function->frame_sizes, address);
}

bool pclntab_is_wrapper(const struct pclntab *table, const struct go_function *function,
			uint64_t address)
{
	return table->wrapper_id && function->id == table->wrapper_id &&
	       value_at(table, function, function->inlined, address) < 0;
}

uint64_t pclntab_first_inlined(const struct pclntab *table, const struct go_function *function)
{
	for (struct value_run run = first_run(table, function, function->inlined);
	     next_run(table, &run);) {
		if ((int32_t)run.value >= 0)
			return run.start;
	}
	return 0;
}

static struct go_line line_at(const struct pclntab *table, const struct go_function *function,
			      uint64_t address)
{
	int32_t number = value_at(table, function, function->files, address);
	struct reader entry =
		reader_from(table->units, ((uint64_t)function->unit + number) * sizeof(uint32_t));
	struct reader file = reader_from(table->files, reader_u32(&entry));

	return (struct go_line){ function->name, number < 0 ? "" : reader_string(&file),
				 MAX(value_at(table, function, function->lines, address), 0),
				 function->start_line };
}

/* Gives @line the name of the inlined call @index. Returns an address at its call site, or 0. */
static uint64_t read_inlined_call(const struct pclntab *table, const struct go_function *function,
				  uint32_t index, struct go_line *line)
{
	size_t size = table->version >= 20 ? 16 : 20, name_at = table->version >= 20 ? 4 : 12;
	struct reader call =
		reader_from(table->funcdata, function->inline_tree + index * size + name_at);
	uint32_t name_offset = reader_u32(&call), site = reader_u32(&call);
	struct reader name = reader_from(table->names, name_offset);

	line->name = reader_string(&name);
	line->start_line = table->version >= 20 ? (int32_t)reader_u32(&call) : 0;
	/* A valid name follows the NUL of the one before it. */
	if (call.failed || !*line->name || (name_offset && line->name[-1]) ||
	    site >= function->end - function->start)
		return 0;
	return function->start + site;
}

uint64_t pclntab_call_site(const struct pclntab *table, uint64_t address)
{
	struct go_function function;
	int32_t index;

	if (!pclntab_find(table, address, &function) || function.inline_tree == GO_NO_FUNCDATA)
		return 0;
	index = value_at(table, &function, function.inlined, address);
	return index < 0 ? 0 : read_inlined_call(table, &function, index, &(struct go_line){ 0 });
}

size_t pclntab_lines(const struct pclntab *table, uint64_t address, struct go_line *lines,
		     size_t most)
{
	struct go_function function;

	if (!table->funcdata.left || !pclntab_find(table, address, &function))
		return 0;
	for (size_t count = 0; count < most && address; count++) {
		int32_t index = value_at(table, &function, function.inlined, address);

		lines[count] = line_at(table, &function, address);
		if (index < 0 || function.inline_tree == GO_NO_FUNCDATA)
			return count + 1;
		address = read_inlined_call(table, &function, index, &lines[count]);
	}
	return 0;
}
