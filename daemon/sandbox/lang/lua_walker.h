/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the walkers of Lua and LuaJIT have in common. A function's name is in its caller's code, so
 * a frame's description has where its own function is defined, and the name of the one that it
 * calls. Sandbox only.
 */
#pragma once

#include "lang/lua/lua.h"
#include "sandbox/lang/walker_program.h"

#define ADDRESS_END (INT64_C(1) << 56) /* a loop whose slot is set to -1 ends */
#define SOURCE_MAX 320 /* a chunk's name may be its whole text */
#define LOAD_DISTANCE_MAX (256L * LUA_INSTRUCTION_SIZE)

enum {
	FLOOR = SLOT_FIRST_OWN, /* where on the native stack the search for states goes on */
	CALL, /* the frame */
	CALLEE, /* what the frame before was */
	PROTO,
	PC,
	POSITION,
	LAST_PC, /* that of the frame before, if it was at a call that may give a name; or NO_PC */
	FLAGS,
	OBJECT,
	SIZE,
	CURSOR,
	INDEX,

	/* In slots that are free at the time. */
	STATE = POSITION,
	ANCHOR = INDEX,
};

/* The values of CALLEE. */
enum {
	LUA_FUNCTION,
	NO_FRAME, /* none yet; until there is one, frames that cannot be read are left out */
	UNREADABLE,
	C_FUNCTION,
};

/* No instruction has these addresses. */
enum {
	NO_PC = 1,
	FRAME_DONE, /* in PC */
};

/* How to know a state that is running. Its anchor is a field that points into the native stack. */
struct lua_search {
	uint16_t type_offset, type;
	uint16_t state_anchor, state_global;
	uint16_t below, above; /* how far from its anchor a state's address is sure to be found */
	int16_t main_lowest, main_highest; /* as in struct lua_offsets */
	bool may_have_no_anchor;

	/* Adds the steps that report the frames of STATE. They must not change FLOOR. */
	void (*emit_frames)(struct walker_program *steps, const void *row);
	const void *row;
};

/* Reports the frames of the running coroutine, and then of each one that resumed the last. */
void lua_emit_states(struct walker_program *steps, const struct lua_search *search);

/* Reports a direct recursion's frame cheaply. The steps before have compared PC with LAST_PC. */
void lua_repeat_frame(struct walker_program *steps);

void lua_require_undone(struct walker_program *steps);

/* Requires that the byte offset in @position is within a function of SIZE instructions. */
void lua_require_in_code(struct walker_program *steps, uint8_t position);

/*
 * A frame that is not a Lua function's is reported one turn late, since that depends on its caller.
 * The first of these is for a caller that is a Lua function, and the second for any other.
 */
void lua_note_callee(struct walker_program *steps);
void lua_pass_callee(struct walker_program *steps);

/* Adds PROTO's place to the key, and puts its source's string in OBJECT. Takes fields' offsets. */
void lua_note_identity(struct walker_program *steps, int source, int first_line, int extent,
		       int size);

/* Reports the key. Fails unless that is new, and then begins PROTO's description. */
void lua_describe_once(struct walker_program *steps, int first_line);

/*
 * INDEX has the register of the call before PC. Puts in CURSOR the address of the last instruction
 * before the call that has that register, and an opcode from @lowest to @highest. Changes POSITION.
 */
void lua_find_load(struct walker_program *steps, uint32_t mask, uint8_t lowest, uint8_t highest);
