// SPDX-License-Identifier: Apache-2.0
/* CPython's source lines, in the three forms of its line table. The walker is in sandbox/lang/. */
#include "lang/python/python.h"

#define STARTS_ENTRY 0x80
#define NO_LINE (-128)

enum location_kind {
	ONE_LINE = 10, /* and the next two, which move that many lines further */
	NO_COLUMNS = 13,
	LONG_FORM,
	NO_LOCATION,
};

static uint8_t next_byte(struct reader *bytes)
{
	return reader_uint(bytes, 1);
}

/* Before 3.10: pairs of increments, in bytes and in lines. Lines can decrease from 3.6 on. */
static int64_t from_steps(struct reader *pairs, int64_t line, int64_t position, bool can_go_back)
{
	for (int64_t address = 0; pairs->left >= 2 && (address += next_byte(pairs)) <= position;) {
		uint8_t step = next_byte(pairs);

		line += can_go_back ? (int8_t)step : step;
	}
	return line;
}

/* 3.10: pairs of a range's size in bytes and the increment to its line. */
static int64_t from_ranges(struct reader *pairs, int64_t line, int64_t position)
{
	for (int64_t end = 0; end <= position && pairs->left >= 2;) {
		int step;

		end += next_byte(pairs);
		step = (int)(int8_t)next_byte(pairs);
		line += step == NO_LINE ? 0 : step;
	}
	return line;
}

/* A varint of six bits a byte, the lowest first. The lowest bit of the value is its sign. */
static int64_t signed_number(struct reader bytes)
{
	uint64_t value = 0;
	uint8_t byte = 0x40;

	for (unsigned int shift = 0; byte & 0x40 && shift < 32; shift += 6) {
		byte = next_byte(&bytes);
		value |= (uint64_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11: only an entry's first byte has its top bit set. It holds a kind and a length. */
static int64_t from_locations(struct reader *bytes, int64_t line, int64_t position)
{
	for (int64_t end = 0; end <= position && bytes->left;) {
		uint8_t first = next_byte(bytes), kind = first >> 3 & 0xf;

		if (!(first & STARTS_ENTRY))
			continue;
		end += 2 * (int64_t)((first & 7) + 1);
		if (kind == NO_COLUMNS || kind == LONG_FORM)
			line += signed_number(*bytes);
		else if (kind >= ONE_LINE && kind != NO_LOCATION)
			line += kind - ONE_LINE;
	}
	return line;
}

/* @position is the frame's last instruction: in bytes, or in 3.10 in units of two. */
int32_t python_line_at(const struct line_table *table, int32_t position)
{
	struct reader rest = table->lines;
	int64_t line;

	if (table->version >= 311)
		line = from_locations(&rest, table->first_line, position);
	else if (table->version == 310)
		line = from_ranges(&rest, table->first_line, 2 * (int64_t)position);
	else
		line = from_steps(&rest, table->first_line, position, table->version >= 306);
	/* A table that filled its copy may have been cut, so its last entry is not trusted. */
	return table->lines.left >= PYROPROF_MAX_COPY_SIZE && rest.left < 2 ? 0 : (int32_t)line;
}

static const char *const hints[] = { "python", "_asyncio.", NULL };
static const struct interpreter_ops interpreter = { .task_group_file = "/asyncio/taskgroups.py",
						    .has_shims = true,
						    .line_at = python_line_at,
						    .coroutine_library = "/_greenlet." };

const struct runtime python_runtime = {
	.name = "Python",
	.file = "[python]",
	.frame_type = "cpython",
	.hints = hints,
	.heap_advice = "start it with PYTHONMALLOC=malloc, or use tracemalloc",
	.interpreter = &interpreter,
	.dump = &(const struct dump_ops){ .types = TYPE_BIT(TYPE_WALL),
					  .file_count = 2,
					  .read = asyncio_read,
					  .free = asyncio_free },
};
