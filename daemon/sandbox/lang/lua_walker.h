/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the walkers of Lua and LuaJIT have in common. A function's name is in its caller's code, so
 * each turn of their loops reads one frame as the CALLER, and reports the one before. Sandbox only.
 */
#pragma once

#include "lang/lua/lua.h"
#include "sandbox/lang/walker_program.h"

#define ADDRESS_END (INT64_C(1) << 56) /* a loop whose slot is set to -1 ends */
#define SOURCE_MAX 320 /* a chunk's name may be its whole text */
#define LOAD_DISTANCE_MAX (256L * LUA_INSTRUCTION_SIZE)

enum {
	FLOOR = SLOT_FIRST_OWN, /* where on the native stack the search for states goes on */
	CALL, /* the caller's frame */
	CALLEE, /* the last frame's prototype, if its call site named it; or else 0 */
	PROTO,
	POSITION,
	FLAGS,
	CALLER,
	SITE, /* the caller's position */
	OBJECT,
	SIZE,
	CURSOR,
	INDEX,

	/* In slots that are free at the time. */
	STATE = POSITION,
	ANCHOR = INDEX,
};

/* What PROTO and CALLER hold in place of a prototype's address. */
enum {
	NO_FRAME, /* none yet; the first is left out if its pc is not in its code */
	NO_FRAME_OR_PC, /* none yet; the first may have any pc */
	UNREADABLE,
	C_FUNCTION,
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

void lua_require_proto(struct walker_program *steps, uint8_t slot);

/* Fails unless the frame is a Lua function's, or a C function's that a Lua function called. */
void lua_note_frame(struct walker_program *steps);

/* Reports where PROTO is defined, and puts its source's string in OBJECT. The arguments are
 * offsets. */
void lua_note_definition(struct walker_program *steps, uint16_t source, uint16_t first_line,
			 uint16_t extent, uint16_t size);

/* Reports a direct recursion's frame cheaply, and then clears INDEX. */
void lua_note_same_function(struct walker_program *steps);

/*
 * The caller's code is at OBJECT. Puts in CURSOR the address of the last instruction before the
 * call that has the call's register, and an opcode from @lowest to @highest.
 */
void lua_find_load(struct walker_program *steps, uint32_t opcode_mask, uint32_t register_mask,
		   uint8_t lowest, uint8_t highest);
