// SPDX-License-Identifier: Apache-2.0
/* Names LuaJIT's frames. */
#include "lang/lua/lua.h"

#define HIDDEN_LOCALS_END 7 /* a first byte below this stands for the name of a loop's variable */

/* The event of the metamethod that each opcode can call. */
/* clang-format off */
static const char *const events[256] = {
	"lt", "lt", "le", "le", [4 ... 11] = "eq", [20] = "unm", "len",
	"add", "sub", "mul", "div", "mod", "add", "sub", "mul", "div", "mod",
	"add", "sub", "mul", "div", "mod", "pow", "concat",
	[LUAJIT_GGET] = "index", "newindex", [56 ... 59] = "index", [60 ... 64] = "newindex",
};
/* clang-format on */

/* Each local has a name, a start that counts from the one before, and a length. */
static const char *local_name(struct reader locals, uint32_t instruction, uint32_t slot)
{
	uint32_t start = 0;

	while (locals.left && *locals.at) {
		const char *name = "";

		if (*locals.at < HIDDEN_LOCALS_END)
			reader_take(&locals, 1);
		else
			name = reader_string(&locals);
		start += reader_varint(&locals, 32);
		if (instruction - start < reader_varint(&locals, 32) && !locals.failed && !slot--)
			return name;
	}
	return "";
}

static const char *upvalue_name(struct reader names, uint32_t index)
{
	while (index--)
		reader_string(&names);
	return reader_string(&names);
}

static void set_name(struct function_text *text, const char *name)
{
	text_replace(&text->name, "%.*s", TEXT_MAX, name);
}

/* The site has one instruction: either the one that is running, or the load of a variable. */
static void rename_function(struct function_text *text)
{
	struct call_site site = text->call;
	uint32_t instruction = reader_u32(&site.code), operand = instruction >> 16;
	uint8_t opcode = instruction;

	if (opcode > LUAJIT_CALLT && opcode <= LUAJIT_ITERN)
		set_name(text, "(for generator)");
	else if (!site.code.failed && events[opcode])
		text_replace(&text->name, "__%s", events[opcode]);
	else if (opcode == LUAJIT_MOV)
		set_name(text,
			 local_name(site.names, site.position / LUA_INSTRUCTION_SIZE, operand));
	else if (opcode == LUAJIT_UGET)
		set_name(text, upvalue_name(site.names, operand));
	lua_finish_names(text);
}

/* The index holds the count of lines, which sets the width of an entry. The header has no entry. */
static int32_t line_at(const struct line_table *table, int32_t position)
{
	struct reader index = table->index;
	uint32_t count = reader_u32(&index), entry = (uint32_t)position / LUA_INSTRUCTION_SIZE - 2;
	size_t width = count <= UINT8_MAX ? 1 : count <= UINT16_MAX ? 2 : 4;
	struct reader lines = reader_from(table->lines, width * entry);
	uint32_t line = table->first_line + reader_uint(&lines, width);

	return lines.failed ? 0 : (int32_t)line;
}

static const char *const hints[] = { "luajit", NULL };
static const struct interpreter_ops interpreter = { .line_at = line_at, .rename = rename_function };

const struct runtime luajit_runtime = {
	.name = "LuaJIT",
	.file = "[luajit]",
	.frame_type = "luajit",
	.hints = hints,
	.interpreter = &interpreter,
};
