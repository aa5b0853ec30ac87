// SPDX-License-Identifier: Apache-2.0
/* Names the frames of Lua 5. */
#include "lang/lua/lua.h"

#define MMBIN 46 /* in 5.4; this opcode and the next two have their event in the last byte */

static const struct lua_offsets rows[] = {
#include "lang/lua/offsets.inc"
};

/* The event of the metamethod that each opcode can call. */
/* clang-format off */
static const char *const events_502[64] = {
	[6] = "index", "index", "newindex", [10] = "newindex", [12] = "index", "add", "sub", "mul",
	"div", "mod", "pow", "unm", [21] = "len", "concat", [24] = "eq", "lt", "le",
};
static const char *const events_503[64] = {
	[6] = "index", "index", "newindex", [10] = "newindex", [12] = "index", "add", "sub", "mul",
	"mod", "pow", "div", "idiv", "band", "bor", "bxor", "shl", "shr", "unm", "bnot",
	[28] = "len", "concat", [31] = "eq", "lt", "le",
};
static const char *const events_504[128] = {
	[11 ... 14] = "index", [15 ... 18] = "newindex", [20] = "index", [49] = "unm", "bnot",
	[52] = "len", "concat", "close", [57] = "eq", "lt", "le", [62] = "lt", "le", "lt", "le",
	[70] = "close",
};
/* clang-format on */

/* 5.4 numbers its arithmetic events as 5.3 does their opcodes, but for this difference. */
#define EVENT_TO_503 7

const struct lua_offsets *lua_offsets_of(uint32_t version)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].version == version)
			return &rows[i];
	}
	return NULL;
}

static uint32_t instruction_at(struct reader code, size_t index)
{
	code = reader_from(code, index * LUA_INSTRUCTION_SIZE);
	return reader_u32(&code);
}

static int32_t jump_distance(const struct lua_offsets *of, uint32_t instruction)
{
	return of->version >= 504 ? (int32_t)(instruction >> 7) - 0xffffff
				  : (int32_t)(instruction >> 14) - 0x1ffff;
}

/*
 * The walker took the name from the last load into the register that is called. That is the
 * function's only if nothing set the register afterwards, as in f()(), and no jump passes the load,
 * as in (f or g)().
 */
static bool calls_last_load(const struct lua_offsets *of, struct reader code, size_t call)
{
	uint32_t called = instruction_at(code, call) & of->register_mask;
	size_t load = 0;

	for (size_t i = call; i--;) {
		uint32_t instruction = instruction_at(code, i),
			 opcode = instruction & of->opcode_mask;
		size_t target = i + 1 + jump_distance(of, instruction);

		if (load && opcode == of->jump && target >= load && target <= call)
			return false;
		if (load || (instruction & of->register_mask) != called || opcode == of->extra ||
		    (opcode >= of->jump && opcode <= of->less_or_equal))
			continue;
		if (opcode > of->get_method)
			return false;
		load = i + 1;
	}
	return load;
}

static const char *event_of(const struct lua_offsets *of, uint32_t instruction)
{
	uint32_t opcode = instruction & of->opcode_mask;

	if (of->version >= 504 && opcode - MMBIN < 3)
		return events_503[((instruction >> 24) + EVENT_TO_503) % ARRAY_SIZE(events_503)];
	if (of->version >= 504)
		return events_504[opcode];
	return of->version == 503   ? events_503[opcode]
	       : of->version == 502 ? events_502[opcode]
				    : NULL;
}

static void rename_function(struct function_text *text)
{
	const struct lua_offsets *of = lua_offsets_of(text->table.version);
	size_t last = text->call.code.left / LUA_INSTRUCTION_SIZE - 1;
	uint32_t instruction = instruction_at(text->call.code, last);
	bool has_call = of && text->call.position && text->call.code.left >= LUA_INSTRUCTION_SIZE;

	if (has_call && (instruction & of->opcode_mask) == of->iterate)
		text_replace(&text->name, "%s",
			     of->version > 501 ? "for iterator" : "(for generator)");
	else if (has_call && event_of(of, instruction))
		text_replace(&text->name, "%s%s", of->version < 504 ? "__" : "",
			     event_of(of, instruction));
	else if (!has_call || !calls_last_load(of, text->call.code, last))
		*text->name = '\0';
	lua_finish_names(text);
}

/* From 5.4, each instruction has a byte of difference, and an index has the lines of some. */
static int32_t add_differences(const struct line_table *table, uint32_t instruction)
{
	struct reader index = table->index;
	uint32_t line = table->first_line, next = 0;

	if (instruction >= table->lines.left)
		return 0;
	while (index.left) {
		uint32_t at = reader_u32(&index), known = reader_u32(&index);

		if (at > instruction)
			break;
		next = at + 1;
		line = known;
	}
	for (; next <= instruction; next++)
		line += (int8_t)table->lines.at[next];
	return (int32_t)line;
}

/* A position is the offset of the next instruction, which is 0 until a function has begun. */
static int32_t line_at(const struct line_table *table, int32_t position)
{
	uint32_t instruction = (uint32_t)position / LUA_INSTRUCTION_SIZE - 1;

	if (position < LUA_INSTRUCTION_SIZE)
		return 0;
	if (table->version >= 504)
		return add_differences(table, instruction);
	return (int32_t)instruction_at(table->lines, instruction);
}

static const char *const hints[] = { "lua", NULL };
static const struct interpreter_ops interpreter = { .line_at = line_at, .rename = rename_function };

const struct runtime lua_runtime = {
	.name = "Lua",
	.file = "[lua]",
	.frame_type = "lua",
	.hints = hints,
	.interpreter = &interpreter,
};
