// SPDX-License-Identifier: Apache-2.0
#include "lang/ruby/ruby.h"

static const struct ruby_offsets rows[] = {
#include "lang/ruby/offsets.inc"
};

const struct ruby_offsets *ruby_offsets_of(uint32_t version)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].version == version)
			return &rows[i];
	}
	return NULL;
}

static uint64_t word_at(struct reader bytes, uint64_t offset)
{
	bytes = reader_from(bytes, offset);
	return reader_u64(&bytes);
}

/* How many entries of the line table start at or before @position. */
static uint64_t rank_of(struct reader index, uint64_t position)
{
	uint64_t bit = (position - DIRECT_POSITIONS) % BLOCK_POSITIONS, word = bit / 64;

	if (position < DIRECT_POSITIONS)
		return word_at(index, position / 9 * 8) >> (position % 9 * 7) & 0x7f;
	index = reader_from(index, DIRECT_SIZE + (position - DIRECT_POSITIONS) / BLOCK_POSITIONS *
							 BLOCK_SIZE);
	return (uint32_t)word_at(index, 0) +
	       (word ? word_at(index, 8) >> (word - 1) * 9 & 0x1ff : 0) +
	       __builtin_popcountll(word_at(index, 16 + 8 * word) << (63 - bit % 64));
}

/* @position is in bytes, and is already past the instruction that is running. */
static int32_t line_at(const struct line_table *table, int32_t position)
{
	const struct ruby_offsets *row = ruby_offsets_of(table->version);
	uint64_t rank = rank_of(table->index, MAX(position / 8 - 1, 0));
	struct reader line =
		reader_from(table->lines, row ? (MAX(rank, 1) - 1) * row->line_size : 0);

	return (int32_t)reader_u32(&line);
}

/* As in Ruby's own backtraces: "block in Order#price". */
static void rename_function(struct function_text *text)
{
	const char *name = text->name, *method = strrchr(name, ' ') ? strrchr(name, ' ') + 1 : name;

	/* The name of an anonymous class contains its address, so it is left out. */
	if (*text->class && *text->class != '#')
		text_replace(&text->name, "%.*s%s%c%s", (int)(method - name), name, text->class,
			     text->singleton ? '.' : '#', method);
}

static const char *const hints[] = { "ruby", NULL };
static const struct interpreter_ops interpreter = { line_at, rename_function,
						    .stack_in_frame = true,
						    .jit_skips_position = true };

const struct runtime ruby_runtime = {
	.name = "Ruby",
	.heap_advice = "use ObjectSpace.trace_object_allocations, or stackprof's object mode",
	.file = "[ruby]",
	.frame_type = "ruby",
	.hints = hints,
	.interpreter = &interpreter,
};
