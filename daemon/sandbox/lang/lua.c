// SPDX-License-Identifier: Apache-2.0
/* Generates the walker of Lua 5. */
#include "model/arch.h"
#include "sandbox/lang/lua_walker.h"

#define TYPE_OFFSET 8 /* in an object, and in a value */
#define TYPE_MASK 0x3f
#define VARIANT_MASK 0x30
#define TYPE_SHORT_STRING 4
#define TYPE_FUNCTION 6
#define TYPE_THREAD 8
#define VALUE_SIZE 16
#define LOCAL_SIZE 16
#define LOCAL_START 8
#define LOCAL_END 12
#define CONSTANT_FLAG 0x8000 /* in 5.4's instructions */
#define WINDOW_SIZE (LOAD_DISTANCE_MAX + 256) /* a jump over the load is a little before it */
#define EVALUATOR_CALL_DEPTH 3

enum {
	FIRST_CALL = SLOT_BASE, /* for 5.1, whose frames are an array */
	NAME = CALLEE,
};

/* Copies the string in @slot. */
static void copy_string(struct walker_program *steps, const struct lua_offsets *of, uint8_t slot,
			uint16_t tag)
{
	step_load(steps, SIZE, at(slot, of->string_length));
	if (of->version >= 505)
		step_load(steps, INDEX, at(slot, of->string_text));
	in_group(steps) {
		if (!of->string_short_length)
			continue;
		step_require_bits(steps, at(slot, TYPE_OFFSET), TYPE_MASK, TYPE_SHORT_STRING);
		step_load_bits(steps, SIZE, at(slot, of->string_short_length), UINT8_MAX);
		if (of->version >= 505)
			step_set(steps, INDEX, at(slot, of->string_text));
	}
	step_copy(steps, tag, of->version >= 505 ? at(INDEX, 0) : at(slot, of->string_text), SIZE,
		  SOURCE_MAX);
}

/* Before 5.4, operands do not start at a byte, and a walker cannot shift. So it counts. */
static void append_bits(struct walker_program *steps, struct address from, uint8_t mask)
{
	int lowest = mask & -mask;

	step_set(steps, INDEX, indexed(0, INDEX, (int16_t)(mask / lowest + 1), 0));
	step_load_bits(steps, SIZE, from, mask);
	step_set(steps, OBJECT, at(0, 0));
	in_array(steps, OBJECT, at(SIZE, 0), lowest)
		step_set(steps, INDEX, at(INDEX, 1));
}

static void require_opcodes(struct walker_program *steps, const struct lua_offsets *of,
			    struct address from, uint8_t lowest, uint8_t highest)
{
	step_load_bits(steps, SLOT_SCRATCH, from, of->opcode_mask);
	step_require_at_most(steps, at(SLOT_SCRATCH, -lowest), highest - lowest);
}

/* In 5.4, the two opcodes before GETFIELD have a register and a number as their keys. */
static void load_constant_index(struct walker_program *steps, const struct lua_offsets *of)
{
	if (of->version >= 504) {
		step_require_at_most(steps, at(SLOT_SCRATCH, -of->get_field), UINT64_MAX - 2);
		step_load_bits(steps, SIZE, at(CURSOR, 0), of->opcode_mask | CONSTANT_FLAG);
		if (of->version == 504)
			step_require_at_most(steps, at(SIZE, -of->get_method - 1), UINT64_MAX - 1);
		step_load_bits(steps, INDEX, at(CURSOR, 3), UINT8_MAX);
		return;
	}
	step_load_bits(steps, INDEX, at(CURSOR, 2), UINT16_MAX);
	in_group(steps) {
		step_require_at_most(steps, at(SLOT_SCRATCH, -of->get_field), of->opcode_mask);
		step_load_bits(steps, INDEX, at(CURSOR, 2), 0x7f);
		step_set(steps, INDEX, at(INDEX, -0x40)); /* negative for a register */
	}
	step_require_at_most(steps, at(INDEX, 0), UINT16_MAX);
	append_bits(steps, at(CURSOR, 1), 0xc0);
}

/* Register INDEX belongs to the one of that rank, among the locals that are live at the load. */
static void find_local_name(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load(steps, SLOT_SCRATCH, at(CALLER, of->proto_code));
	step_load(steps, OBJECT, at(CALLER, of->proto_locals));
	step_load_bits(steps, SIZE, at(CALLER, of->proto_local_count), UINT32_MAX);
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
		step_require_value(steps, SLOT_SCRATCH, of->get_upvalue);
		step_load(steps, OBJECT, at(CALLER, of->proto_upvalues));
		step_load(steps, NAME, indexed(OBJECT, INDEX, (int16_t)of->upvalue_size, 0));
	}
	step_require_value(steps, SLOT_SCRATCH, 0); /* MOVE */
	find_local_name(steps, of);
}

/* The name is hashed at every sample, since other code may be loaded at the same address. */
static void emit_name(struct walker_program *steps, const struct lua_offsets *of)
{
	struct address call = indexed(OBJECT, SITE, 1, -LUA_INSTRUCTION_SIZE);

	step_load(steps, OBJECT, at(CALLER, of->proto_code));
	step_note(steps, TAG_CALL_POSITION, at(SITE, 0));
	step_note_int(steps, TAG_IDENTITY, call);
	require_opcodes(steps, of, call, of->call, of->call + 1);
	lua_find_load(steps, of->opcode_mask, of->register_mask, 0, of->get_method);
	step_set(steps, NAME, at(0, 0));
	in_group(steps) {
		require_opcodes(steps, of, at(CURSOR, 0), of->get_upvalue + 1, of->get_method);
		load_constant_index(steps, of);
		step_load(steps, OBJECT, at(CALLER, of->proto_constants));
		step_load(steps, NAME, indexed(OBJECT, INDEX, VALUE_SIZE, 0));
	}
	in_group(steps) {
		require_opcodes(steps, of, at(CURSOR, 0), 0, of->get_upvalue);
		find_variable_name(steps, of);
	}
	copy_string(steps, of, NAME, TAG_NAME);
}

/* The daemon checks the name against this, and names metamethods from it. */
static void copy_call_site(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load(steps, OBJECT, at(CALLER, of->proto_code));
	step_set(steps, SIZE, at(SITE, 0));
	in_group(steps) {
		step_require_at_most(steps, at(SITE, -WINDOW_SIZE), INT64_MAX);
		step_set(steps, OBJECT, indexed(OBJECT, SITE, 1, -WINDOW_SIZE));
	}
	step_copy(steps, TAG_CALL_CODE, at(OBJECT, 0), SIZE, WINDOW_SIZE);
}

static void copy_array(struct walker_program *steps, uint16_t tag, uint16_t array, uint16_t count,
		       int16_t size)
{
	step_load(steps, OBJECT, at(PROTO, array));
	step_load_bits(steps, SIZE, at(PROTO, count), UINT32_MAX);
	step_set(steps, SIZE, indexed(0, SIZE, size, 0));
	step_copy(steps, tag, at(OBJECT, 0), SIZE, PYROPROF_MAX_COPY_SIZE);
}

/* A call site does not name a function that a tail call, a hook or the collector entered. */
static void require_named_by_site(struct walker_program *steps)
{
	step_require_value(steps, FLAGS, 0);
	lua_require_proto(steps, CALLER);
}

static void emit_function(struct walker_program *steps, const struct lua_offsets *of)
{
	step_note(steps, TAG_KIND, at(0, LUA_KIND_C));
	in_group(steps) {
		lua_note_definition(steps, of->proto_source, of->proto_first_line,
				    of->proto_last_line, of->proto_code_count);
		copy_string(steps, of, OBJECT, TAG_FILE);
	}
	in_group(steps) {
		require_named_by_site(steps);
		emit_name(steps, of);
	}
	step_once(steps);
	in_group(steps) {
		require_named_by_site(steps);
		copy_call_site(steps, of);
	}
	step_note(steps, TAG_VALIDATED, at(0, 0));
	in_group(steps) {
		if (of->proto_index)
			copy_array(steps, TAG_LINE_INDEX, of->proto_index, of->proto_index_count,
				   8);
	}
	copy_array(steps, TAG_LINES, of->proto_lines, of->proto_line_count,
		   of->proto_index ? 1 : 4);
}

static void emit_frame(struct walker_program *steps, const struct lua_offsets *of)
{
	lua_note_frame(steps);
	/* 5.2 and 5.3 store their pc at every instruction. The others keep it in a register. */
	in_group(steps) {
		if (of->version == 502 || of->version == 503)
			continue;
		step_require_value(steps, CALLEE, 0);
		step_load(steps, OBJECT, at(PROTO, of->proto_code));
		step_load_bits(steps, SIZE, at(PROTO, of->proto_code_count), UINT32_MAX);
		step_note(steps, TAG_CODE_START, at(OBJECT, 0));
		step_note(steps, TAG_CODE_SIZE, indexed(0, SIZE, LUA_INSTRUCTION_SIZE, 0));
	}
	in_group(steps) {
		step_require_value(steps, FLAGS, 0);
		lua_note_same_function(steps);
	}
	in_group(steps) {
		step_require_nonzero(steps, INDEX);
		emit_function(steps, of);
	}
	step_set(steps, CALLEE, at(0, 0));
	lua_require_proto(steps, PROTO);
	in_group(steps) {
		step_require_value(steps, FLAGS, 0);
		step_set(steps, CALLEE, at(PROTO, 0));
	}
	/* Only a call from Lua stays in the same call of the evaluator. */
	step_set(steps, OBJECT, at(0, 0));
	in_group(steps) {
		step_load(steps, SIZE, at(CALLER, of->proto_code));
		require_opcodes(steps, of, indexed(SIZE, SITE, 1, -LUA_INSTRUCTION_SIZE), of->call,
				of->call + 1);
		step_set(steps, OBJECT, at(0, 1));
	}
	step_require_value(steps, OBJECT, 0);
	step_note(steps, TAG_ENTRY, at(0, 0));
}

/* A frame that is being entered or left may have another function's pc, or hold a result. */
static void load_caller(struct walker_program *steps, const struct lua_offsets *of)
{
	step_require_bits(steps, at(OBJECT, TYPE_OFFSET), TYPE_MASK & ~VARIANT_MASK, TYPE_FUNCTION);
	step_load(steps, CURSOR, at(OBJECT, 0));
	if (of->closure_is_c)
		step_load_bits(steps, SIZE, at(CURSOR, of->closure_is_c), UINT8_MAX);
	else
		step_load_bits(steps, SIZE, at(OBJECT, TYPE_OFFSET), VARIANT_MASK);
	in_group(steps) {
		step_require_nonzero(steps, SIZE);
		step_set(steps, CALLER, at(0, C_FUNCTION));
	}
	step_require_value(steps, SIZE, 0);
	step_load(steps, CURSOR, at(CURSOR, of->closure_proto));
	step_load(steps, OBJECT, at(CURSOR, of->proto_code));
	step_load_bits(steps, SIZE, at(CURSOR, of->proto_code_count), UINT32_MAX);
	step_set(steps, SITE, difference(SITE, OBJECT));
	step_require_at_most(steps, at(SITE, 0), INT32_MAX);
	step_require_at_most(steps, indexed(SITE, SIZE, -LUA_INSTRUCTION_SIZE, INT64_MAX),
			     INT64_MAX);
	step_set(steps, CALLER, at(CURSOR, 0));
}

static void visit_call(struct walker_program *steps, const struct lua_offsets *of)
{
	step_load(steps, OBJECT, at(CALL, of->call_function));
	step_load(steps, SITE, at(CALL, of->call_pc));
	if (of->interrupted_flags) {
		step_load_bits(steps, SIZE, at(CALL, of->call_status), of->interrupted_flags);
		step_set(steps, FLAGS, indexed(FLAGS, SIZE, 1, 0));
	}
	step_set(steps, CALLER, at(0, UNREADABLE));
	in_group(steps) {
		step_require_value(steps, PROTO, NO_FRAME);
		step_set(steps, CALLER, at(0, NO_FRAME));
		if (!of->state_pc)
			continue;
		step_require_nonzero(steps, POSITION);
		step_set(steps, SITE, at(POSITION, 0));
	}
	in_group(steps)
		load_caller(steps, of);
	in_group(steps)
		emit_frame(steps, of);
	step_set(steps, PROTO, at(CALLER, 0));
	step_set(steps, POSITION, at(0, 0));
	step_set(steps, FLAGS, at(0, 0));
	lua_require_proto(steps, PROTO);
	step_load_bits(steps, FLAGS, at(CALL, of->call_status), of->tail_flags);
	step_set(steps, POSITION, at(SITE, 0));
}

/* The first frame of a state has no function, and serves only as the last caller. */
static void emit_frames(struct walker_program *steps, const void *row)
{
	const struct lua_offsets *of = row;

	step_set(steps, PROTO, at(0, NO_FRAME));
	step_load(steps, CALL, at(STATE, of->state_call));
	if (!of->state_pc) {
		in_list(steps, CALL, of->call_previous)
			visit_call(steps, of);
		return;
	}
	step_load(steps, FIRST_CALL, at(STATE, of->state_first_call));
	step_load(steps, POSITION, at(STATE, of->state_pc));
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
