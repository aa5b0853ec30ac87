// SPDX-License-Identifier: Apache-2.0
/*
 * No variable says which Lua state a thread runs, so the walker searches the native stack. Every
 * entry into Lua leaves the state's address there, near a place that the state points back to.
 */
#include "sandbox/lang/lua_walker.h"

#include <elf.h>

#include "model/arch.h"

#define REACH (32 * KIB) /* from one state to the next */
#define BLOCK_SIZE 512
#define HEAP_LOWEST (4 * MIB)
#define ANCHOR_MASK (~UINT64_C(3)) /* LuaJIT has flags in the rest */

/* One item is cheaper than two. The first line keeps 15 bits to itself. */
#define EXTENT_FACTOR 257
#define ABOVE_FIRST_LINE INT16_MIN

enum {
	END = PROTO,
	BLOCK_END = PC,
	DISTANT = CALLEE, /* the first state that seems to run, but is not near its anchor */
};

static void end_search(struct walker_program *steps)
{
	step_set(steps, END, at(0, 0));
	step_set(steps, BLOCK_END, at(0, 0));
}

/* The main thread's frames end below its auxiliary vector, and 8 KiB of padding may follow that. */
static void end_at_auxiliary_vector(struct walker_program *steps)
{
	step_require_at_most(steps, difference(OBJECT, CURSOR), BLOCK_SIZE);
	step_require_bits(steps, at(CURSOR, -WORD_SIZE), UINT64_MAX, AT_RANDOM);
	step_load(steps, SLOT_SCRATCH, at(CURSOR, WORD_SIZE));
	step_require_at_most(steps, at(SLOT_SCRATCH, -AT_HWCAP2), AT_EXECFN - AT_HWCAP2);
	end_search(steps);
}

static void require_main(struct walker_program *steps, const struct lua_search *search,
			 uint8_t state)
{
	step_load(steps, SLOT_SCRATCH, at(state, search->state_global));
	step_require_at_most(steps, indexed(SLOT_SCRATCH, state, -1, -search->main_lowest),
			     search->main_highest - search->main_lowest);
}

static void examine_word(struct walker_program *steps, const struct lua_search *search)
{
	step_load(steps, OBJECT, at(CURSOR, 0));
	step_load_bits(steps, ANCHOR, at(CURSOR, 0), UINT64_C(0xffff) << 48 | (WORD_SIZE - 1));
	step_require_at_most(steps, at(OBJECT, -(int64_t)HEAP_LOWEST), ADDRESS_END);
	in_group(steps)
		end_at_auxiliary_vector(steps);
	step_require_value(steps, ANCHOR, 0);
	step_require_bits(steps, at(OBJECT, search->type_offset), UINT8_MAX, search->type);
	step_load_bits(steps, ANCHOR, at(OBJECT, search->state_anchor), ANCHOR_MASK);
	in_group(steps) {
		step_require_order(steps, FLOOR, ANCHOR);
		step_require_at_most(steps, indexed(CURSOR, ANCHOR, -1, search->below),
				     search->below + search->above);
		step_set(steps, STATE, at(OBJECT, 0));
		end_search(steps);
	}
	if (!search->may_have_no_anchor)
		return;
	step_require_value(steps, DISTANT, 0);
	in_group(steps) {
		step_require_order(steps, FLOOR, ANCHOR);
		step_require_own_stack(steps, ANCHOR);
		step_set(steps, DISTANT, at(OBJECT, 0));
	}
	step_require_value(steps, ANCHOR, 0);
	require_main(steps, search, OBJECT);
	step_set(steps, DISTANT, at(OBJECT, 0));
}

/* A block whose first word cannot be read is passed over, since each fault is dear. */
static void find_state(struct walker_program *steps, const struct lua_search *search)
{
	step_set(steps, STATE, at(0, 0));
	step_set(steps, DISTANT, at(0, 0));
	step_set(steps, END, at(FLOOR, REACH));
	in_group(steps) {
		step_require_at_most(steps, difference(SLOT_THREAD_POINTER, FLOOR), REACH);
		step_set(steps, END, at(SLOT_THREAD_POINTER, 0));
	}
	step_set(steps, SIZE, at(FLOOR, 0));
	in_array(steps, SIZE, at(END, 0), BLOCK_SIZE) {
		step_load(steps, OBJECT, at(SIZE, 0));
		step_set(steps, CURSOR, at(SIZE, 0));
		step_set(steps, BLOCK_END, at(SIZE, BLOCK_SIZE));
		in_array(steps, CURSOR, at(BLOCK_END, 0), WORD_SIZE)
			examine_word(steps, search);
	}
	if (!search->may_have_no_anchor)
		return;
	in_group(steps) {
		step_require_value(steps, STATE, 0);
		step_set(steps, STATE, at(DISTANT, 0));
		step_note(steps, TAG_PRESUMED, at(0, 0));
	}
}

void lua_emit_states(struct walker_program *steps, const struct lua_search *search)
{
	step_load_register(steps, FLOOR, REGISTER_SP);
	in_array(steps, FLOOR, at(0, ADDRESS_END), 0) {
		find_state(steps, search);
		step_set(steps, FLOOR, at(0, -1));
		step_load_bits(steps, ANCHOR, at(STATE, search->state_anchor), ANCHOR_MASK);
		step_set(steps, FLOOR, at(ANCHOR, WORD_SIZE));
		in_group(steps) {
			require_main(steps, search, STATE);
			step_set(steps, FLOOR, at(0, -1));
		}
		search->emit_frames(steps, search->row);
	}
}

void lua_repeat_frame(struct walker_program *steps)
{
	step_note(steps, TAG_SAME_FRAME, at(0, 0));
	step_set(steps, PC, at(0, FRAME_DONE));
}

void lua_require_undone(struct walker_program *steps)
{
	step_require_other_value(steps, PC, FRAME_DONE);
}

void lua_require_in_code(struct walker_program *steps, uint8_t position)
{
	step_require_at_most(steps, at(position, 0), INT32_MAX);
	step_require_at_most(steps, indexed(position, SIZE, -LUA_INSTRUCTION_SIZE, INT64_MAX),
			     INT64_MAX);
}

void lua_note_callee(struct walker_program *steps)
{
	in_group(steps) {
		step_require_other_value(steps, CALLEE, NO_FRAME);
		step_note(steps, TAG_FRAME, at(0, 0));
		in_group(steps) {
			step_require_value(steps, CALLEE, C_FUNCTION);
			step_note(steps, TAG_KIND, at(0, LUA_KIND_C));
			step_once(steps);
			step_note(steps, TAG_VALIDATED, at(0, 0));
		}
	}
	step_set(steps, CALLEE, at(0, LUA_FUNCTION));
}

void lua_pass_callee(struct walker_program *steps)
{
	in_group(steps) {
		step_require_other_value(steps, CALLEE, NO_FRAME);
		in_group(steps) {
			step_require_value(steps, CALLEE, UNREADABLE);
			step_note(steps, TAG_FRAME, at(0, 0));
		}
		step_set(steps, CALLEE, at(0, UNREADABLE));
	}
}

void lua_note_identity(struct walker_program *steps, int source, int first_line, int extent,
		       int size)
{
	step_load(steps, OBJECT, at(PROTO, source));
	step_load_bits(steps, SIZE, at(PROTO, first_line), UINT32_MAX);
	step_load_bits(steps, INDEX, at(PROTO, extent), UINT32_MAX);
	step_load_bits(steps, CURSOR, at(PROTO, size), UINT32_MAX);
	step_set(steps, CURSOR, indexed(CURSOR, INDEX, EXTENT_FACTOR, 0));
	step_note(steps, TAG_IDENTITY, indexed(SIZE, CURSOR, ABOVE_FIRST_LINE, 0));
}

void lua_describe_once(struct walker_program *steps, int first_line)
{
	step_once(steps);
	step_note_int(steps, TAG_FIRST_LINE, at(PROTO, first_line));
	step_note(steps, TAG_KIND, at(0, LUA_KIND_LUA));
}

void lua_find_load(struct walker_program *steps, uint32_t mask, uint8_t lowest, uint8_t highest)
{
	struct address instruction = indexed(PC, CURSOR, -1, -LUA_INSTRUCTION_SIZE);

	in_group(steps) {
		step_require_above(steps, at(POSITION, 0), LOAD_DISTANCE_MAX);
		step_set(steps, POSITION, at(0, LOAD_DISTANCE_MAX));
	}
	step_set(steps, CURSOR, at(0, LUA_INSTRUCTION_SIZE));
	in_array(steps, CURSOR, at(POSITION, 0), LUA_INSTRUCTION_SIZE) {
		step_load_bits(steps, SLOT_SCRATCH, instruction, mask);
		step_require_at_most(steps, indexed(SLOT_SCRATCH, INDEX, -1, -lowest),
				     highest - lowest);
		/* An address ends the loop, which first adds its stride. */
		step_set(steps, CURSOR, indexed(PC, CURSOR, -1, -2L * LUA_INSTRUCTION_SIZE));
	}
	step_require_above(steps, at(CURSOR, 0), LOAD_DISTANCE_MAX);
}
