// SPDX-License-Identifier: Apache-2.0
/* Generates the walker of Lua 5. */
#include "model/arch.h"
#include "sandbox/lang/lua_walker.h"

#define TYPE_OFFSET 8 /* in an object, and in a value */
#define TYPE_MASK 0x3f
#define VARIANT_MASK 0x30
#define TYPE_LONG_STRING 0x14
#define TYPE_FUNCTION 6
#define TYPE_THREAD 8
#define VALUE_SIZE 16
#define LOCAL_SIZE 16
#define LOCAL_START 8
#define LOCAL_END 12
#define CONSTANT_FLAG 0x8000 /* in 5.4's instructions */
#define WINDOW_SIZE (LOAD_DISTANCE_MAX + 256) /* a jump over the load is a little before it */
#define CALL_OPCODES 2 /* CALL and TAILCALL */
#define EVALUATOR_CALL_DEPTH 3

enum {
	FIRST_CALL = SLOT_BASE, /* for 5.1, whose frames are an array */
	NAME = FLAGS, /* which is 0 whenever there is a name to find */
	OPCODE = SLOT_SCRATCH,
	COUNTER = POSITION, /* once the load has been found */
};

/* Copies the string in @slot. From 5.5, a long one's text is elsewhere. */
static void copy_string(struct walker_program *steps, const struct lua_offsets *of, uint8_t slot,
			uint16_t tag)
{
	if (!of->string_short_length) {
		step_load(steps, SIZE, at(slot, of->string_length));
	} else {
		step_load_bits(steps, SIZE, at(slot, of->string_short_length), UINT8_MAX);
		in_group(steps) {
			step_require_bits(steps, at(slot, TYPE_OFFSET), TYPE_MASK,
					  TYPE_LONG_STRING);
			step_load(steps, SIZE, at(slot, of->string_length));
			if (of->version < 505)
				continue;
			step_load(steps, slot, at(slot, of->string_text));
			step_set(steps, slot, at(slot, -of->string_text));
		}
	}
	step_copy(steps, tag, at(slot, of->string_text), SIZE, SOURCE_MAX);
}

/* Before 5.4, operands do not start at a byte, and a walker cannot shift. So it counts. */
static void append_bits(struct walker_program *steps, struct address from, uint8_t mask)
{
	int lowest = mask & -mask;

	step_set(steps, INDEX, indexed(0, INDEX, (int16_t)(mask / lowest + 1), 0));
	step_load_bits(steps, SIZE, from, mask);
	step_set(steps, COUNTER, at(0, 0));
	in_array(steps, COUNTER, at(SIZE, 0), lowest)
		step_set(steps, INDEX, at(INDEX, 1));
}

static void require_opcodes(struct walker_program *steps, uint8_t lowest, uint8_t highest)
{
	step_require_at_most(steps, at(OPCODE, -lowest), highest - lowest);
}

/* In 5.4, the two opcodes before GETFIELD have a register and a number as their keys. */
static void load_constant_index(struct walker_program *steps, const struct lua_offsets *of)
{
	if (of->version >= 504) {
		step_require_above(steps, at(OPCODE, 2 - of->get_field), 1);
		if (of->version == 504)
			step_require_other_value(steps, SIZE, of->get_method);
		return;
	}
	step_load_bits(steps, INDEX, at(CURSOR, 2), UINT16_MAX);
	in_group(steps) {
		step_require_at_most(steps, at(OPCODE, -of->get_field), of->opcode_mask);
		step_load_bits(steps, INDEX, at(CURSOR, 2), 0x7f);
		step_set(steps, INDEX, at(INDEX, -0x40)); /* negative for a register */
	}
	step_require_at_most(steps, at(INDEX, 0), UINT16_MAX);
	append_bits(steps, at(CURSOR, 1), 0xc0);
}

/* Register INDEX belongs to the one of that rank, among the locals that are live at the load. */
static void find_local_name(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load(steps, SLOT_SCRATCH, at(PROTO, of->proto_code));
	step_load(steps, OBJECT, at(PROTO, of->proto_locals));
	step_load_bits(steps, SIZE, at(PROTO, of->proto_local_count), UINT32_MAX);
	step_set(steps, CURSOR, difference(CURSOR, SLOT_SCRATCH));
	step_set(steps, SIZE, indexed(OBJECT, SIZE, LOCAL_SIZE, 0));
	in_array(steps, OBJECT, at(SIZE, 0), LOCAL_SIZE) {
		step_load_bits(steps, SLOT_SCRATCH, at(OBJECT, LOCAL_END), UINT32_MAX);
		step_require_at_most(
			steps, indexed(CURSOR, SLOT_SCRATCH, -LUA_INSTRUCTION_SIZE, INT64_MIN),
			INT64_MAX);
		step_load_bits(steps, SLOT_SCRATCH, at(OBJECT, LOCAL_START), UINT32_MAX);
		step_require_at_most(steps, indexed(CURSOR, SLOT_SCRATCH, -LUA_INSTRUCTION_SIZE, 0),
				     INT64_MAX);
		step_set(steps, INDEX, at(INDEX, -1));
		step_require_value(steps, INDEX, UINT64_MAX);
		step_load(steps, NAME, at(OBJECT, 0));
		step_set(steps, SIZE, at(0, 0));
	}
}

static void find_variable_name(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load_bits(steps, INDEX, at(CURSOR, of->version >= 504 ? 2 : 3), UINT8_MAX);
	if (of->version < 504)
		append_bits(steps, at(CURSOR, 2), 0x80);
	in_group(steps) {
		step_require_value(steps, OPCODE, of->get_upvalue);
		step_load(steps, OBJECT, at(PROTO, of->proto_upvalues));
		step_load(steps, NAME, indexed(OBJECT, INDEX, (int16_t)of->upvalue_size, 0));
	}
	step_require_value(steps, OPCODE, 0); /* MOVE */
	find_local_name(steps, of);
}

/* One step tests two things: that the instruction is a call, and that the slot @also is 0. */
static struct address beyond_call(const struct lua_offsets *of, uint8_t also)
{
	return indexed(OPCODE, also, UINT8_MAX + 1, -of->call);
}

static void require_call(struct walker_program *steps, const struct lua_offsets *of, uint8_t also)
{
	step_require_at_most(steps, beyond_call(of, also), CALL_OPCODES - 1);
}

static void require_no_call(struct walker_program *steps, const struct lua_offsets *of,
			    uint8_t also)
{
	step_require_above(steps, beyond_call(of, also), CALL_OPCODES - 1);
}

/*
 * OBJECT has the constants. The name is hashed at every sample, since other code may be loaded at
 * the same address. An instruction that is no call may run a metamethod, which the daemon names.
 */
static void emit_callee_name(struct walker_program *steps, const struct lua_offsets *of)
{
	in_group(steps) {
		require_no_call(steps, of, 0);
		step_require_value(steps, FLAGS, 0);
		step_note(steps, TAG_CALL_POSITION, at(POSITION, 0));
		step_copy(steps, TAG_IDENTITY, at(PC, -LUA_INSTRUCTION_SIZE), 0,
			  LUA_INSTRUCTION_SIZE);
	}
	require_call(steps, of, FLAGS);
	step_note(steps, TAG_CALL_POSITION, at(POSITION, 0));
	step_set(steps, LAST_PC, at(PC, 0));
	lua_find_load(steps, of->opcode_mask | of->register_mask, 0, of->get_method);
	step_load_bits(steps, OPCODE, at(CURSOR, 0), of->opcode_mask);
	if (of->version >= 504) {
		step_load_bits(steps, SIZE, at(CURSOR, 0), of->opcode_mask | CONSTANT_FLAG);
		step_load_bits(steps, INDEX, at(CURSOR, 3), UINT8_MAX);
	}
	in_group(steps) {
		require_opcodes(steps, of->get_upvalue + 1, of->get_method);
		load_constant_index(steps, of);
		step_load(steps, NAME, indexed(OBJECT, INDEX, VALUE_SIZE, 0));
	}
	in_group(steps) {
		require_opcodes(steps, 0, of->get_upvalue);
		find_variable_name(steps, of);
	}
	copy_string(steps, of, NAME, TAG_NAME);
}

/* The daemon checks the name against this, and names metamethods from it. */
static void copy_call_site(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load(steps, OBJECT, at(PROTO, of->proto_code));
	step_set(steps, POSITION, difference(PC, OBJECT));
	in_group(steps) {
		step_require_above(steps, at(POSITION, 0), WINDOW_SIZE);
		step_set(steps, OBJECT, at(PC, -WINDOW_SIZE));
	}
	step_copy(steps, TAG_CALL_CODE, at(OBJECT, 0), POSITION, WINDOW_SIZE);
}

static void copy_array(struct walker_program *steps, uint16_t tag, uint16_t array, uint16_t count,
		       int16_t size)
{
	step_load(steps, OBJECT, at(PROTO, array));
	step_load_bits(steps, SIZE, at(PROTO, count), UINT32_MAX);
	step_set(steps, SIZE, indexed(0, SIZE, size, 0));
	step_copy(steps, tag, at(OBJECT, 0), SIZE, PYROPROF_MAX_COPY_SIZE);
}

static void emit_function(struct walker_program *steps, const struct lua_offsets *of)
{
	in_group(steps)
		emit_callee_name(steps, of);
	lua_note_identity(steps, of->proto_source, of->proto_first_line, of->proto_last_line,
			  of->proto_code_count);
	in_group(steps)
		copy_string(steps, of, OBJECT, TAG_FILE);
	lua_describe_once(steps, of->proto_first_line);
	in_group(steps)
		copy_call_site(steps, of);
	step_note(steps, TAG_VALIDATED, at(0, 0));
	in_group(steps) {
		if (of->proto_index)
			copy_array(steps, TAG_LINE_INDEX, of->proto_index, of->proto_index_count,
				   8);
	}
	copy_array(steps, TAG_LINES, of->proto_lines, of->proto_line_count,
		   of->proto_index ? 1 : 4);
}

/* OBJECT is the frame's value, whose closure goes in CURSOR. */
static void require_lua_function(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load(steps, CURSOR, at(OBJECT, 0));
	step_require_bits(steps, at(OBJECT, TYPE_OFFSET), TYPE_MASK, TYPE_FUNCTION);
	if (of->closure_is_c)
		step_require_bits(steps, at(CURSOR, of->closure_is_c), UINT8_MAX, 0);
}

static void load_tail_flags(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load_bits(steps, FLAGS, at(CALL, of->call_status), of->tail_flags);
}

static void end_evaluator_call(struct walker_program *steps)
{
	step_require_value(steps, CALLEE, LUA_FUNCTION);
	step_note(steps, TAG_ENTRY, at(0, 0));
}

/* For a frame that is not simply at a call of another Lua function. SIZE is its code's. */
static void note_other_callee(struct walker_program *steps, const struct lua_offsets *of)
{
	step_set(steps, LAST_PC, at(0, NO_PC));
	/* Only a call from Lua stays in the same call of the evaluator. */
	in_group(steps)
		end_evaluator_call(steps);
	/* 5.2 and 5.3 store their pc at every instruction. The others keep it in a register. */
	in_group(steps) {
		if (of->version == 502 || of->version == 503)
			continue;
		step_require_value(steps, CALLEE, NO_FRAME);
		step_note(steps, TAG_CODE_START, difference(PC, POSITION));
		step_note(steps, TAG_CODE_SIZE, indexed(0, SIZE, LUA_INSTRUCTION_SIZE, 0));
	}
	step_require_other_value(steps, CALLEE, LUA_FUNCTION);
	lua_note_callee(steps);
}

/* A frame that is being entered or left may have another function's pc, or hold a result. */
static void visit_lua_call(struct walker_program *steps, const struct lua_offsets *of)
{
	struct address call = at(PC, -LUA_INSTRUCTION_SIZE);

	require_lua_function(steps, of);
	step_load(steps, PROTO, at(CURSOR, of->closure_proto));
	step_load(steps, CURSOR, at(PROTO, of->proto_code));
	step_load(steps, OBJECT, at(PROTO, of->proto_constants));
	step_load_bits(steps, SIZE, at(PROTO, of->proto_code_count), UINT32_MAX);
	step_set(steps, POSITION, difference(PC, CURSOR));
	lua_require_in_code(steps, POSITION);
	step_load_bits(steps, OPCODE, call, of->opcode_mask);
	step_load_bits(steps, INDEX, call, of->register_mask);
	in_group(steps) {
		require_no_call(steps, of, CALLEE);
		note_other_callee(steps, of);
	}
	step_note(steps, TAG_FRAME, at(POSITION, 0));
	in_group(steps)
		emit_function(steps, of);
	load_tail_flags(steps, of);
	step_set(steps, PC, at(0, FRAME_DONE));
}

static void visit_other_call(struct walker_program *steps, const struct lua_offsets *of)
{
	in_group(steps)
		end_evaluator_call(steps);
	lua_pass_callee(steps);
	step_set(steps, LAST_PC, at(0, NO_PC));
	step_set(steps, FLAGS, at(0, 1));
	step_load(steps, OBJECT, at(CALL, of->call_function));
	step_load(steps, CURSOR, at(OBJECT, 0));
	step_require_bits(steps, at(OBJECT, TYPE_OFFSET), TYPE_MASK & ~VARIANT_MASK, TYPE_FUNCTION);
	if (of->closure_is_c)
		step_load_bits(steps, SIZE, at(CURSOR, of->closure_is_c), UINT8_MAX);
	else
		step_load_bits(steps, SIZE, at(OBJECT, TYPE_OFFSET), VARIANT_MASK);
	step_require_nonzero(steps, SIZE);
	step_set(steps, CALLEE, at(0, C_FUNCTION));
	step_set(steps, FLAGS, at(0, 0));
}

/* FLAGS is 0 unless there is no callee, or a tail call, a hook or the collector entered it. */
static void visit_call(struct walker_program *steps, const struct lua_offsets *of)
{
	uint8_t interrupted = of->interrupted_flags ? SIZE : 0;

	step_load(steps, OBJECT, at(CALL, of->call_function));
	step_load_bits(steps, PC, at(CALL, of->call_pc), -LUA_INSTRUCTION_SIZE);
	if (interrupted)
		step_load_bits(steps, SIZE, at(CALL, of->call_status), of->interrupted_flags);
	in_group(steps) {
		step_require_above(steps, indexed(FLAGS, interrupted, 1, 0), 0);
		/* 5.1 keeps the innermost frame's pc in the state. */
		in_group(steps) {
			if (!of->state_pc)
				continue;
			step_require_value(steps, CALLEE, NO_FRAME);
			step_require_other_value(steps, LAST_PC, NO_PC);
			step_set(steps, PC, at(LAST_PC, 0));
		}
		step_set(steps, FLAGS, at(0, 1));
		step_set(steps, LAST_PC, at(0, NO_PC));
	}
	in_group(steps) {
		step_require_equal(steps, PC, LAST_PC);
		require_lua_function(steps, of);
		load_tail_flags(steps, of);
		lua_repeat_frame(steps);
	}
	lua_require_undone(steps);
	in_group(steps)
		visit_lua_call(steps, of);
	lua_require_undone(steps);
	visit_other_call(steps, of);
}

/* The first frame of a state has no function, and is never reported. */
static void emit_frames(struct walker_program *steps, const void *row)
{
	const struct lua_offsets *of = row;

	step_set(steps, CALLEE, at(0, NO_FRAME));
	step_set(steps, FLAGS, at(0, 1));
	step_load(steps, CALL, at(STATE, of->state_call));
	if (!of->state_pc) {
		in_list(steps, CALL, of->call_previous)
			visit_call(steps, of);
		return;
	}
	step_load(steps, FIRST_CALL, at(STATE, of->state_first_call));
	step_load(steps, LAST_PC, at(STATE, of->state_pc));
	step_set(steps, CALL, at(CALL, of->call_size));
	in_array(steps, FIRST_CALL, at(CALL, 0), 0) {
		step_set(steps, CALL, at(CALL, -of->call_size));
		visit_call(steps, of);
	}
}

/* luaV_execute() is hidden, but is by far the largest function that lua_call() soon reaches. */
static uint64_t find_evaluator(struct walker_program *steps)
{
	uint64_t named = builder_function(steps->builder, "luaV_execute");
	uint64_t entry = builder_function(steps->builder, "lua_callk")
				 ?: builder_function(steps->builder, "lua_call");

	return named ?: steps_largest_callee(steps, entry, EVALUATOR_CALL_DEPTH).start;
}

void lua_inspect(struct walker_program *steps)
{
	const struct lua_offsets *of;
	uint32_t version;

	if (!builder_function(steps->builder, "lua_pushcclosure") ||
	    builder_function(steps->builder, "luaJIT_setmode"))
		return;
	steps_set_evaluator(steps, find_evaluator(steps));
	version = steps_find_version(steps, "$LuaVersion: Lua ")
			  ?: steps_find_version(steps, "$Lua: Lua ");
	of = lua_offsets_of(version);
	if (!of) {
		steps_give_up(steps,
			      "its frames have no Lua names: its version, %u.%u, is not known",
			      version / 100, version % 100);
		return;
	}
	steps->builder->info.runtime.version = version;
	/* The anchor is the innermost protected call's jmp_buf. */
	lua_emit_states(steps, &(struct lua_search){ .type_offset = TYPE_OFFSET,
						     .type = TYPE_THREAD,
						     .state_anchor = of->state_jump,
						     .state_global = of->state_global,
						     .below = 256,
						     .above = 512,
						     .main_lowest = of->main_lowest,
						     .main_highest = of->main_highest,
						     .may_have_no_anchor = true,
						     .emit_frames = emit_frames,
						     .row = of });
}
