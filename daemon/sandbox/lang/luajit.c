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

/* Copies the string in OBJECT. */
static void copy_string(struct walker_program *steps, uint16_t tag)
{
	step_load_bits(steps, SIZE, at(OBJECT, of->string_length), UINT32_MAX);
	step_copy(steps, tag, at(OBJECT, of->string_text), SIZE, SOURCE_MAX);
}

static void copy_constant(struct walker_program *steps, uint8_t opcode, uint64_t operand_mask)
{
	in_group(steps) {
		step_require_value(steps, INDEX, opcode);
		step_load_bits(steps, SIZE, at(CURSOR, 2), operand_mask);
		step_load(steps, OBJECT, at(CALLER, of->proto_constants));
		step_load(steps, OBJECT, indexed(OBJECT, SIZE, -WORD_SIZE, -WORD_SIZE));
		copy_string(steps, TAG_NAME);
	}
}

/* Variables' names are packed, so the daemon picks the right one. */
static void emit_name(struct walker_program *steps)
{
	struct address call = indexed(CALLER, SITE, 1, of->proto_size - LUA_INSTRUCTION_SIZE);

	lua_require_proto(steps, CALLER);
	step_require_nonzero(steps, SITE);
	step_note(steps, TAG_CALL_POSITION, at(SITE, 0));
	step_copy(steps, TAG_CALL_CODE, call, 0, LUA_INSTRUCTION_SIZE);
	step_load_bits(steps, INDEX, call, OPCODE_MASK);
	step_require_at_most(steps, at(INDEX, -LUAJIT_CALLM), LUAJIT_CALLT - LUAJIT_CALLM);
	step_set(steps, OBJECT, at(CALLER, of->proto_size));
	lua_find_load(steps, OPCODE_MASK, REGISTER_MASK, LUAJIT_MOV, LUAJIT_VARG);
	step_set(steps, SIZE, indexed(OBJECT, CURSOR, -1, LUA_INSTRUCTION_SIZE));
	step_copy(steps, TAG_CALL_CODE, at(CURSOR, 0), SIZE,
		  LOAD_DISTANCE_MAX + LUA_INSTRUCTION_SIZE);
	step_load_bits(steps, INDEX, at(CURSOR, 0), OPCODE_MASK);
	copy_constant(steps, LUAJIT_GGET, UINT16_MAX);
	copy_constant(steps, LUAJIT_TGETS, UINT8_MAX);
	step_require_at_most(steps, at(INDEX, 0), LUAJIT_UGET);
	step_load(steps, OBJECT, at(CALLER, of->proto_upvalues));
	step_load(steps, CURSOR, at(CALLER, of->proto_locals));
	in_group(steps) {
		step_require_value(steps, INDEX, LUAJIT_MOV);
		step_set(steps, OBJECT, at(CURSOR, 0));
		step_load_bits(steps, CURSOR, at(CALLER, of->proto_whole_size), UINT32_MAX);
		step_set(steps, CURSOR, indexed(CALLER, CURSOR, 1, 0));
	}
	step_set(steps, SIZE, difference(CURSOR, OBJECT));
	step_copy(steps, TAG_CALL_NAMES, at(OBJECT, 0), SIZE, NAMES_MAX);
}

static void emit_function(struct walker_program *steps)
{
	step_note(steps, TAG_KIND, at(0, LUA_KIND_C));
	in_group(steps) {
		lua_note_definition(steps, of->proto_source, of->proto_first_line,
				    of->proto_line_count, of->proto_whole_size);
		copy_string(steps, TAG_FILE);
	}
	in_group(steps)
		emit_name(steps);
	step_once(steps);
	step_note(steps, TAG_VALIDATED, at(0, 0));
	step_load(steps, OBJECT, at(PROTO, of->proto_lines));
	step_load(steps, SIZE, at(PROTO, of->proto_upvalues));
	step_set(steps, SIZE, difference(SIZE, OBJECT));
	step_copy(steps, TAG_LINE_INDEX, at(PROTO, of->proto_line_count), 0, sizeof(uint32_t));
	step_copy(steps, TAG_LINES, at(OBJECT, 0), SIZE, PYROPROF_MAX_COPY_SIZE);
}

static void emit_frame(struct walker_program *steps)
{
	lua_note_frame(steps);
	in_group(steps)
		lua_note_same_function(steps);
	step_set(steps, CALLEE, at(PROTO, 0));
	step_require_nonzero(steps, INDEX);
	in_group(steps)
		emit_function(steps);
}

/* SITE has the frame's pc, or 0 if none is known. The frame that ends a stack holds its state. */
static void load_caller(struct walker_program *steps)
{
	step_load_bits(steps, OBJECT, at(CALL, FUNCTION_OFFSET), REFERENCE_MASK);
	step_load_bits(steps, SIZE, at(CALL, FUNCTION_OFFSET), ~REFERENCE_MASK);
	step_set(steps, INDEX, at(SITE, 0));
	step_set(steps, SITE, at(0, 0));
	in_group(steps) {
		step_require_value(steps, SIZE, TAG_OF(TYPE_THREAD));
		step_set(steps, CALLER, at(0, C_FUNCTION));
	}
	step_require_value(steps, SIZE, TAG_OF(TYPE_FUNCTION));
	step_load_bits(steps, SIZE, at(OBJECT, of->function_id), UINT8_MAX);
	step_load(steps, OBJECT, at(OBJECT, of->function_code));
	in_group(steps) {
		step_require_nonzero(steps, SIZE);
		step_set(steps, CALLER, at(0, C_FUNCTION));
	}
	step_require_value(steps, SIZE, 0);
	step_load_bits(steps, SIZE, at(OBJECT, of->proto_code_count - of->proto_size), UINT32_MAX);
	in_group(steps) {
		step_set(steps, CURSOR, difference(INDEX, OBJECT));
		step_require_at_most(steps, at(CURSOR, 0), INT32_MAX);
		step_require_at_most(steps, indexed(CURSOR, SIZE, -LUA_INSTRUCTION_SIZE, INT64_MAX),
				     INT64_MAX);
		step_set(steps, SITE, at(CURSOR, 0));
		step_set(steps, INDEX, at(0, 0));
	}
	in_group(steps) {
		step_require_value(steps, PROTO, NO_FRAME_OR_PC);
		step_set(steps, INDEX, at(0, 0));
	}
	step_require_value(steps, INDEX, 0);
	step_set(steps, CALLER, at(OBJECT, -of->proto_size));
}

/* A function with variable arguments has two frames, and the link of the lower is the real one. */
static void follow_link(struct walker_program *steps)
{
	step_set(steps, OBJECT, at(CALL, 0));
	step_set(steps, CALL, at(0, -1));
	in_group(steps) {
		step_require_bits(steps, at(OBJECT, LINK_OFFSET), ~REFERENCE_MASK | 7, LINK_VARARG);
		step_load(steps, SIZE, at(OBJECT, LINK_OFFSET));
		step_set(steps, OBJECT, indexed(OBJECT, SIZE, -1, LINK_VARARG));
	}
	step_load(steps, SITE, at(OBJECT, LINK_OFFSET));
	step_load_bits(steps, SIZE, at(OBJECT, LINK_OFFSET), ~UINT64_C(7));
	step_load_bits(steps, FLAGS, at(OBJECT, LINK_OFFSET), 3);
	/* While a function returns, its results replace the link, which is then in a register. */
	in_group(steps) {
		step_require_value(steps, PROTO, NO_FRAME);
		step_require_at_most(steps, at(SITE, -ADDRESS_END), -(uint64_t)ADDRESS_END);
		step_load_register(steps, SITE, PC_REGISTER);
		step_set(steps, FLAGS, at(0, LINK_LUA));
	}
	step_require_at_most(steps, at(SITE, -1), REFERENCE_MASK);
	in_group(steps) {
		step_require_nonzero(steps, FLAGS);
		step_set(steps, CALL, difference(OBJECT, SIZE));
		step_set(steps, SITE, at(0, 0));
		step_require_bits(steps, at(OBJECT, LINK_OFFSET), 7, LINK_CONTINUATION);
		step_load(steps, SITE, at(OBJECT, CONTINUATION_PC_OFFSET));
	}
	step_require_value(steps, FLAGS, LINK_LUA);
	step_load_bits(steps, SIZE, at(SITE, 1 - LUA_INSTRUCTION_SIZE), UINT8_MAX);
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
	step_set(steps, FLAGS, at(0, 0));
	in_array(steps, FLAGS, at(0, SAVED_REGISTERS_SIZE + WORD_SIZE), WORD_SIZE) {
		step_set(steps, CALLER, at(FLAGS, 0));
		step_set(steps, FLAGS, at(0, SAVED_REGISTERS_SIZE));
		step_require_different(steps, CURSOR, STATE);
		in_group(steps) {
			require_cursor_in_stack(steps);
			step_require_bits(steps, at(CURSOR, FUNCTION_OFFSET), ~REFERENCE_MASK,
					  TAG_OF(TYPE_FUNCTION));
			step_set(steps, CALL, at(CURSOR, 0));
			step_load_register(steps, SITE, PC_REGISTER);
			step_set(steps, ANCHOR, at(0, 0));
		}
		step_set(steps, CURSOR, indexed(ANCHOR, CALLER, -1, HAS_LINK_REGISTER ? -8 : -16));
		step_require_own_stack(steps, CURSOR);
		step_load(steps, CURSOR, at(CURSOR, 0));
		step_set(steps, FLAGS, at(CALLER, 0));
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
	step_load(steps, SITE, at(ANCHOR, NATIVE_PC_OFFSET));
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
		step_load_register(steps, SITE, PC_REGISTER);
		step_set(steps, PROTO, at(0, NO_FRAME));
	}
	step_require_value(steps, PROTO, NO_FRAME_OR_PC);
	find_base_under_call(steps);
}

static void emit_frames(struct walker_program *steps, const void *unused)
{
	(void)unused;
	step_load(steps, CALL, at(STATE, of->state_base));
	step_set(steps, SITE, at(0, 0));
	step_set(steps, PROTO, at(0, NO_FRAME_OR_PC));
	in_group(steps) {
		step_require_at_most(steps, at(SLOT_BASE, -NOT_INNERMOST - 1), UINT64_MAX - 1);
		find_innermost_base(steps);
	}
	step_set(steps, SLOT_BASE, at(0, NOT_INNERMOST));
	step_set(steps, FLAGS, at(0, LINK_LUA));
	in_array(steps, CALL, at(0, ADDRESS_END), 0) {
		step_set(steps, CALLER, at(0, UNREADABLE));
		in_group(steps) {
			step_require_at_most(steps, at(PROTO, 0), NO_FRAME_OR_PC);
			step_require_value(steps, CALLEE, 0);
			step_set(steps, CALLER, at(0, NO_FRAME));
		}
		in_group(steps)
			load_caller(steps);
		in_group(steps)
			emit_frame(steps);
		in_group(steps) {
			step_require_value(steps, FLAGS, LINK_C);
			step_note(steps, TAG_ENTRY, at(0, 0));
		}
		step_set(steps, PROTO, at(CALLER, 0));
		step_set(steps, POSITION, at(SITE, 0));
		follow_link(steps);
	}
	/* The links broke off before the frame that ends the stack. */
	step_require_at_most(steps, at(PROTO, -C_FUNCTION - 1), UINT64_MAX - 1);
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
