/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the walkers of Lua and LuaJIT share with the code that names their frames. A Lua function
 * has no name of its own. It gets that of the variable or field that its caller took it from, as in
 * Lua's own traceback. Any thread.
 */
#pragma once

#include "lang/runtime.h"

#define LUA_INSTRUCTION_SIZE 4

/* The values of TAG_KIND. */
enum {
	LUA_KIND_LUA = 1,
	LUA_KIND_C,
};

struct lua_offsets {
	uint16_t version;
	uint16_t state_global, state_call, state_jump, state_pc, state_first_call;
	int16_t main_lowest, main_highest; /* the global state's address, less the main thread's */
	uint16_t call_size, call_function, call_previous, call_pc, call_status;
	uint32_t tail_flags, interrupted_flags;
	uint16_t closure_is_c, closure_proto;
	uint16_t proto_code, proto_code_count, proto_constants, proto_first_line, proto_last_line;
	uint16_t proto_source, proto_lines, proto_line_count, proto_index, proto_index_count;
	uint16_t proto_locals, proto_local_count, proto_upvalues, upvalue_size;
	uint16_t string_length, string_short_length, string_text;
	uint32_t opcode_mask, register_mask;
	uint8_t get_upvalue, get_field, get_method, jump, less_or_equal, call, iterate, extra;
};

/* Returns NULL for an unknown version. */
const struct lua_offsets *lua_offsets_of(uint32_t version);

/* LuaJIT's opcodes. */
enum {
	LUAJIT_MOV = 18,
	LUAJIT_UGET = 45,
	LUAJIT_GGET = 54,
	LUAJIT_TGETS = 57,
	LUAJIT_CALLM = 65,
	LUAJIT_CALLT = 68,
	LUAJIT_ITERN = 70,
	LUAJIT_VARG = 71,
};

/*
 * Takes the name so far as the callee's, turns the chunk's name into a file's, and names the
 * function itself by where it is. That name stands unless its own caller has a better one.
 */
void lua_finish_names(struct function_text *text);
