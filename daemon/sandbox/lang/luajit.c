// SPDX-License-Identifier: Apache-2.0
/*
 * Generates the walker of LuaJIT 2.1 with 64-bit references. A frame is known by its base, below
 * which are a link to its caller and then its function.
 */
#include "model/arch.h"
#include "sandbox/lang/lua_walker.h"

#define REFERENCE_MASK ((UINT64_C(1) << 47) - 1)
#define TYPE_THREAD 6
#define TYPE_FUNCTION 8
#define TAG_OF(type) (~(uint64_t)(type) << 47)
#define FUNCTION_OFFSET (-16)
#define LINK_OFFSET (-8)
#define CONTINUATION_PC_OFFSET (-24)
#define STATE_INTERPRETING UINT32_MAX
#define STACK_EXTRA 128 /* bytes beyond the limit that a base may be at */
#define FORK_SLACK 32 /* forks add fields to the global state, before its running thread */
#define OPCODE_MASK 0xff
#define REGISTER_MASK 0xff00
#define NAMES_MAX 4096
#define EVALUATOR_SIZE_MIN (8 * KIB)
#define NOT_INNERMOST 1 /* in SLOT_BASE, which is otherwise a multiple of the page size */

/* The evaluator's registers and its native frame. */
#define BASE_REGISTER (HAS_LINK_REGISTER ? 19 : 1)
#define SAVED_BASE_REGISTER (HAS_LINK_REGISTER ? 19 : 6) /* during some calls of C */
#define PC_REGISTER (HAS_LINK_REGISTER ? 21 : 3)
#define NATIVE_PC_OFFSET (HAS_LINK_REGISTER ? 8 : 24)
#define NATIVE_FRAME_SIZE (HAS_LINK_REGISTER ? 208 : 80)
#define SAVED_REGISTERS_SIZE (HAS_LINK_REGISTER ? 128 : 48)

/* The low bits of a link. With the last two clear, it is the caller's pc. */
enum {
	LINK_LUA,
	LINK_C,
	LINK_CONTINUATION,
	LINK_VARARG,
};

/* While the native stack is searched for a saved register, in slots that are free at the time. */
enum {
	PLACE = LAST_PC,
	PLACE_BEFORE = PROTO,
};

static const struct luajit_offsets {
	uint16_t object_type;
	uint16_t state_size, state_global, state_base, state_stack, state_limit, state_native_frame;
	uint16_t global_activity, global_running;
	uint16_t function_id, function_code;
	uint16_t proto_size, proto_code_count, proto_constants, proto_whole_size, proto_source;
	uint16_t proto_first_line, proto_line_count, proto_lines, proto_upvalues, proto_locals;
	uint16_t string_length, string_text;
} rows[] = {
#include "lang/lua/luajit_offsets.inc"
}, *const of = rows;

/* PROTO has the address of a prototype's code, which follows its fields. */
#define IN_PROTO(field) (of->field - of->proto_size)

/* Copies the string in OBJECT. */
static void copy_string(struct walker_program *steps, uint16_t tag)
{
	step_load_bits(steps, SIZE, at(OBJECT, of->string_length), UINT32_MAX);
	step_copy(steps, tag, at(OBJECT, of->string_text), SIZE, SOURCE_MAX);
}

/* Variables' names are packed, so the daemon picks the right one. */
static void copy_variables(struct walker_program *steps)
{
	step_note(steps, TAG_CALL_POSITION, difference(CURSOR, PROTO));
	step_copy(steps, TAG_CALL_CODE, at(CURSOR, 0), 0, LUA_INSTRUCTION_SIZE);
	step_load(steps, OBJECT, at(PROTO, IN_PROTO(proto_upvalues)));
	step_load(steps, CURSOR, at(PROTO, IN_PROTO(proto_locals)));
	in_group(steps) {
		step_require_value(steps, INDEX, LUAJIT_MOV);
		step_set(steps, OBJECT, at(CURSOR, 0));
		step_load_bits(steps, CURSOR, at(PROTO, IN_PROTO(proto_whole_size)), UINT32_MAX);
		step_set(steps, CURSOR, indexed(PROTO, CURSOR, 1, -of->proto_size));
	}
	step_set(steps, SIZE, difference(CURSOR, OBJECT));
	step_copy(steps, TAG_CALL_NAMES, at(OBJECT, 0), SIZE, NAMES_MAX);
}

/*
 * OBJECT has the constants. An instruction that is no call may run a metamethod or an iterator,
 * which the daemon names.
 */
static void emit_callee_name(struct walker_program *steps)
{
	struct address call = at(PC, -LUA_INSTRUCTION_SIZE);

	step_load_bits(steps, SIZE, call, OPCODE_MASK);
	step_load_bits(steps, INDEX, call, REGISTER_MASK);
	step_set(steps, LAST_PC, at(PC, 0));
	in_group(steps) {
		step_require_above(steps, at(SIZE, -LUAJIT_CALLM), LUAJIT_CALLT - LUAJIT_CALLM);
		step_set(steps, LAST_PC, at(0, NO_PC));
		step_copy(steps, TAG_CALL_CODE, call, 0, LUA_INSTRUCTION_SIZE);
		step_set(steps, POSITION, at(0, 0)); /* so that no load is found */
	}
	lua_find_load(steps, OPCODE_MASK | REGISTER_MASK, LUAJIT_MOV, LUAJIT_VARG);
	step_load_bits(steps, INDEX, at(CURSOR, 0), OPCODE_MASK);
	step_load_bits(steps, SIZE, at(CURSOR, 2), UINT8_MAX);
	in_group(steps) {
		step_require_other_value(steps, INDEX, LUAJIT_TGETS);
		step_load_bits(steps, SIZE, at(CURSOR, 2), UINT16_MAX);
		step_require_other_value(steps, INDEX, LUAJIT_GGET);
		in_group(steps) {
			step_require_at_most(steps, at(INDEX, 0), LUAJIT_UGET);
			copy_variables(steps);
		}
		/* There is no constant. This makes the next load read address 0, and so fail. */
		step_set(steps, OBJECT, indexed(0, SIZE, WORD_SIZE, WORD_SIZE));
	}
	step_load(steps, OBJECT, indexed(OBJECT, SIZE, -WORD_SIZE, -WORD_SIZE));
	copy_string(steps, TAG_NAME);
}

static void emit_function(struct walker_program *steps)
{
	in_group(steps)
		emit_callee_name(steps);
	lua_note_identity(steps, IN_PROTO(proto_source), IN_PROTO(proto_first_line),
			  IN_PROTO(proto_line_count), IN_PROTO(proto_whole_size));
	copy_string(steps, TAG_FILE);
	lua_describe_once(steps, IN_PROTO(proto_first_line));
	step_note(steps, TAG_VALIDATED, at(0, 0));
	step_load(steps, OBJECT, at(PROTO, IN_PROTO(proto_lines)));
	step_load(steps, SIZE, at(PROTO, IN_PROTO(proto_upvalues)));
	step_set(steps, SIZE, difference(SIZE, OBJECT));
	step_copy(steps, TAG_LINE_INDEX, at(PROTO, IN_PROTO(proto_line_count)), 0,
		  sizeof(uint32_t));
	step_copy(steps, TAG_LINES, at(OBJECT, 0), SIZE, PYROPROF_MAX_COPY_SIZE);
}

/* Puts the frame's closure in OBJECT. */
static void require_function(struct walker_program *steps)
{
	step_load_bits(steps, OBJECT, at(CALL, FUNCTION_OFFSET), REFERENCE_MASK);
	step_require_bits(steps, at(CALL, FUNCTION_OFFSET), ~REFERENCE_MASK, TAG_OF(TYPE_FUNCTION));
}

/*
 * If FLAGS is 0, PC must be in the function. Otherwise it may be stale, or 0. It is cleared for the
 * first frame, which has no callee to name.
 */
static void visit_lua_call(struct walker_program *steps)
{
	require_function(steps);
	step_load(steps, PROTO, at(OBJECT, of->function_code));
	step_require_bits(steps, at(OBJECT, of->function_id), UINT8_MAX, 0);
	step_set(steps, POSITION, difference(PC, PROTO));
	step_load(steps, OBJECT, at(PROTO, IN_PROTO(proto_constants)));
	step_load_bits(steps, SIZE, at(PROTO, IN_PROTO(proto_code_count)), UINT32_MAX);
	in_group(steps) {
		step_require_nonzero(steps, FLAGS);
		step_set(steps, INDEX, at(POSITION, 0));
		step_set(steps, POSITION, at(0, 0));
		lua_require_in_code(steps, INDEX);
		step_set(steps, POSITION, at(INDEX, 0));
	}
	lua_require_in_code(steps, POSITION);
	in_group(steps) {
		step_require_other_value(steps, CALLEE, LUA_FUNCTION);
		in_group(steps) {
			step_require_value(steps, CALLEE, NO_FRAME);
			step_set(steps, PC, at(0, 0));
		}
		lua_note_callee(steps);
	}
	step_note(steps, TAG_FRAME, at(POSITION, 0));
	in_group(steps)
		emit_function(steps);
	step_set(steps, PC, at(0, FRAME_DONE));
}

/* The frame that ends a stack holds its state, which has a C function's id in the same place. */
static void visit_other_call(struct walker_program *steps)
{
	lua_pass_callee(steps);
	step_load_bits(steps, OBJECT, at(CALL, FUNCTION_OFFSET), REFERENCE_MASK);
	step_load_bits(steps, SIZE, at(CALL, FUNCTION_OFFSET), ~REFERENCE_MASK);
	step_require_at_most(steps, at(SIZE, -(int64_t)TAG_OF(TYPE_FUNCTION)),
			     TAG_OF(TYPE_THREAD) - TAG_OF(TYPE_FUNCTION));
	step_load_bits(steps, SIZE, at(OBJECT, of->function_id), UINT8_MAX);
	step_require_nonzero(steps, SIZE);
	step_set(steps, CALLEE, at(0, C_FUNCTION));
}

static void visit_call(struct walker_program *steps)
{
	in_group(steps) {
		step_require_equal(steps, PC, LAST_PC);
		require_function(steps);
		lua_repeat_frame(steps);
	}
	lua_require_undone(steps);
	in_group(steps)
		visit_lua_call(steps);
	lua_require_undone(steps);
	visit_other_call(steps);
}

/* FLAGS is 0 only for a link that is a pc. OBJECT is the frame's base. */
static void load_link(struct walker_program *steps)
{
	step_load(steps, PC, at(OBJECT, LINK_OFFSET));
	step_load_bits(steps, FLAGS, at(OBJECT, LINK_OFFSET), ~REFERENCE_MASK | 3);
}

/* A function with variable arguments has two frames, and the link of the lower is the real one. */
static void follow_special_link(struct walker_program *steps)
{
	in_group(steps) {
		step_require_bits(steps, at(OBJECT, LINK_OFFSET), ~REFERENCE_MASK | 7, LINK_VARARG);
		step_set(steps, OBJECT, indexed(OBJECT, PC, -1, LINK_VARARG));
		load_link(steps);
	}
	/* While a function returns, its results replace the link, which is then in a register. */
	in_group(steps) {
		step_require_value(steps, CALLEE, NO_FRAME);
		step_require_at_most(steps, at(PC, -ADDRESS_END), -(uint64_t)ADDRESS_END);
		step_load_register(steps, PC, PC_REGISTER);
		step_set(steps, FLAGS, at(0, LINK_LUA));
	}
	step_require_at_most(steps, at(FLAGS, -LINK_C), LINK_VARARG - LINK_C);
	step_load_bits(steps, SIZE, at(OBJECT, LINK_OFFSET), ~UINT64_C(7));
	step_set(steps, CALL, difference(OBJECT, SIZE));
	step_set(steps, PC, at(0, 0));
	step_set(steps, LAST_PC, at(0, NO_PC));
	in_group(steps) {
		step_require_value(steps, FLAGS, LINK_C);
		step_note(steps, TAG_ENTRY, at(0, 0));
	}
	step_require_bits(steps, at(OBJECT, LINK_OFFSET), 7, LINK_CONTINUATION);
	step_load_bits(steps, PC, at(OBJECT, CONTINUATION_PC_OFFSET), -LUA_INSTRUCTION_SIZE);
}

static void follow_link(struct walker_program *steps)
{
	step_set(steps, OBJECT, at(CALL, 0));
	step_set(steps, CALL, at(0, -1));
	load_link(steps);
	in_group(steps) {
		step_require_nonzero(steps, FLAGS);
		follow_special_link(steps);
	}
	step_require_value(steps, FLAGS, LINK_LUA);
	step_load_bits(steps, SIZE, at(PC, 1 - LUA_INSTRUCTION_SIZE), UINT8_MAX);
	step_set(steps, CALL, indexed(OBJECT, SIZE, -WORD_SIZE, FUNCTION_OFFSET));
}

/* OBJECT and SIZE hold the bounds of the Lua stack. */
static void require_cursor_in_stack(struct walker_program *steps)
{
	step_require_order(steps, OBJECT, CURSOR);
	step_require_at_most(steps, indexed(SIZE, CURSOR, -1, STACK_EXTRA), INT64_MAX);
}

/*
 * Before it calls C, the interpreter either stores its base in the state, or keeps it in a register
 * that the callee may have pushed. In the first case, that register mostly holds the state.
 */
static void find_base_under_call(struct walker_program *steps)
{
	step_load_register(steps, CURSOR, SAVED_BASE_REGISTER);
	step_set(steps, PLACE, at(0, 0));
	in_array(steps, PLACE, at(0, SAVED_REGISTERS_SIZE + WORD_SIZE), WORD_SIZE) {
		step_set(steps, PLACE_BEFORE, at(PLACE, 0));
		step_set(steps, PLACE, at(0, SAVED_REGISTERS_SIZE));
		step_require_different(steps, CURSOR, STATE);
		in_group(steps) {
			require_cursor_in_stack(steps);
			step_require_bits(steps, at(CURSOR, FUNCTION_OFFSET), ~REFERENCE_MASK,
					  TAG_OF(TYPE_FUNCTION));
			step_set(steps, CALL, at(CURSOR, 0));
			step_load_register(steps, PC, PC_REGISTER);
			step_set(steps, ANCHOR, at(0, 0));
		}
		step_set(steps, CURSOR,
			 indexed(ANCHOR, PLACE_BEFORE, -1, HAS_LINK_REGISTER ? -8 : -16));
		step_require_own_stack(steps, CURSOR);
		step_load(steps, CURSOR, at(CURSOR, 0));
		step_set(steps, PLACE, at(PLACE_BEFORE, 0));
	}
}

/* The state's own base is right only while C code that was called as a Lua function runs. */
static void find_innermost_base(struct walker_program *steps)
{
	const struct runtime_info *info = &steps->builder->info.runtime;
	const struct segment *code = steps->builder->info.segments;
	int64_t evaluator = (int64_t)(info->evaluator->offset - code->offset + code->address);

	step_note(steps, TAG_EVALUATOR_SP, at(ANCHOR, 0));
	step_load(steps, OBJECT, at(STATE, of->state_global));
	step_set(steps, SIZE, at(0, 0));
	/* A trace's base follows the pointer to the running thread. */
	step_set(steps, CURSOR, at(OBJECT, of->global_running - FORK_SLACK));
	in_array(steps, CURSOR, at(OBJECT, of->global_running + FORK_SLACK), WORD_SIZE) {
		step_load(steps, SLOT_SCRATCH, at(CURSOR, 0));
		step_require_equal(steps, SLOT_SCRATCH, STATE);
		step_load(steps, SIZE, at(CURSOR, WORD_SIZE));
		step_require_nonzero(steps, SIZE);
		step_set(steps, CALL, at(SIZE, 0));
	}
	step_require_value(steps, SIZE, 0);
	step_load(steps, PC, at(ANCHOR, NATIVE_PC_OFFSET));
	step_require_bits(steps, at(OBJECT, of->global_activity), UINT32_MAX, STATE_INTERPRETING);
	step_load(steps, OBJECT, at(STATE, of->state_stack));
	step_load(steps, SIZE, at(STATE, of->state_limit));
	in_group(steps) {
		step_load_register(steps, CURSOR, REGISTER_PC);
		step_require_at_most(steps, indexed(CURSOR, SLOT_BASE, -1, -evaluator),
				     info->evaluator->size);
		step_load_register(steps, CURSOR, BASE_REGISTER);
		require_cursor_in_stack(steps);
		step_set(steps, CALL, at(CURSOR, 0));
		step_load_register(steps, PC, PC_REGISTER);
		step_set(steps, SIZE, at(0, 0));
		step_require_nonzero(steps, PC); /* RHEL 7's interrupts do not save that register */
		step_set(steps, FLAGS, at(0, LINK_LUA));
	}
	step_require_nonzero(steps, SIZE);
	find_base_under_call(steps);
}

static void emit_frames(struct walker_program *steps, const void *unused)
{
	(void)unused;
	step_load(steps, CALL, at(STATE, of->state_base));
	step_set(steps, PC, at(0, 0));
	step_set(steps, CALLEE, at(0, NO_FRAME));
	step_set(steps, FLAGS, at(0, LINK_C));
	in_group(steps) {
		step_require_other_value(steps, SLOT_BASE, NOT_INNERMOST);
		find_innermost_base(steps);
	}
	step_set(steps, SLOT_BASE, at(0, NOT_INNERMOST));
	step_set(steps, LAST_PC, at(0, NO_PC));
	in_array(steps, CALL, at(0, ADDRESS_END), 0) {
		in_group(steps)
			visit_call(steps);
		follow_link(steps);
	}
	/* The links broke off before the frame that ends the stack. */
	step_require_other_value(steps, CALLEE, C_FUNCTION);
	step_note(steps, TAG_FRAME, at(0, 0));
}

/* lua_gettop() begins by reading the top, whose offset depends on the size of a reference. */
static bool has_wide_references(struct walker_program *steps)
{
	struct reader code =
		elf_file_at(steps->elf, builder_function(steps->builder, "lua_gettop"));
	const uint8_t operand[] = { 0x47, of->state_base + WORD_SIZE };

	return HAS_LINK_REGISTER ||
	       (code.left >= 16 && memmem(code.at, 16, operand, sizeof(operand)));
}

void luajit_inspect(struct walker_program *steps)
{
	struct runtime_info *info = &steps->builder->info.runtime;
	const struct segment *code = steps->builder->info.segments;
	struct code_range evaluator;

	if (!builder_function(steps->builder, "luaJIT_setmode"))
		return;
	/* The interpreter is one entry of the unwind table, whatever symbols lie in it. */
	evaluator = steps_largest_callee(steps, builder_function(steps->builder, "lua_pcall"), 1);
	if (evaluator.size >= EVALUATOR_SIZE_MIN)
		*info->evaluator = (struct extent){ evaluator.start - code->address + code->offset,
						    evaluator.size };
	/* Strings and the global state changed in 2020, and this library came soon after. */
	if (!info->evaluator->size || !has_wide_references(steps) ||
	    !steps_find_text(steps, "string.buffer").left) {
		steps_give_up(
			steps,
			"its frames have no Lua names: this LuaJIT is 32-bit or older than 2021");
		return;
	}
	info->version = 201;
	steps_set_jit_in_evaluator(steps, JIT_ANCHOR_WALKER);
	lua_emit_states(
		steps, &(struct lua_search){ .type_offset = of->object_type,
					     .type = TYPE_THREAD,
					     .state_anchor = of->state_native_frame,
					     .state_global = of->state_global,
					     .above = NATIVE_FRAME_SIZE - WORD_SIZE,
					     .main_lowest = (int16_t)of->state_size,
					     .main_highest = (int16_t)(of->state_size + FORK_SLACK),
					     .emit_frames = emit_frames });
}
