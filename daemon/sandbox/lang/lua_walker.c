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

enum {
	END = CALLER,
	BLOCK_END = SITE,
	DISTANT =
		CALLEE, /* the first state that seems to be running, but was not near its anchor */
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
	step_require_at_most(steps, at(OBJECT, -(int64_t)HEAP_LOWEST), ADDRESS_END);
	in_group(steps)
		end_at_auxiliary_vector(steps);
	step_require_bits(steps, at(CURSOR, 0), UINT64_C(0xffff) << 48 | (WORD_SIZE - 1), 0);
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
		step_set(steps, CALLEE, at(0, 0));
		search->emit_frames(steps, search->row);
	}
}

void lua_require_proto(struct walker_program *steps, uint8_t slot)
{
	step_require_at_most(steps, at(slot, -(C_FUNCTION + 1)), ADDRESS_END);
}

void lua_note_frame(struct walker_program *steps)
{
	step_set(steps, INDEX, at(PROTO, -UNREADABLE));
	in_group(steps) {
		step_require_value(steps, PROTO, C_FUNCTION);
		step_require_at_most(steps, at(CALLER, 0), C_FUNCTION);
		step_set(steps, INDEX, at(0, -1));
	}
	step_require_at_most(steps, at(INDEX, 0), ADDRESS_END);
	step_note(steps, TAG_FRAME, at(POSITION, 0));
}

void lua_note_definition(struct walker_program *steps, uint16_t source, uint16_t first_line,
			 uint16_t extent, uint16_t size)
{
	lua_require_proto(steps, PROTO);
	step_note(steps, TAG_KIND, at(0, LUA_KIND_LUA));
	step_load(steps, OBJECT, at(PROTO, source));
	step_load_bits(steps, SIZE, at(PROTO, first_line), UINT32_MAX);
	step_load_bits(steps, INDEX, at(PROTO, extent), UINT32_MAX);
	step_load_bits(steps, CURSOR, at(PROTO, size), UINT32_MAX);
	step_note(steps, TAG_FIRST_LINE, at(SIZE, 0));
	step_note(steps, TAG_IDENTITY, indexed(CURSOR, INDEX, INT16_MAX, 0));
}

void lua_note_same_function(struct walker_program *steps)
{
	step_require_equal(steps, CALLEE, PROTO);
	step_require_equal(steps, CALLER, PROTO);
	step_require_equal(steps, SITE, POSITION);
	step_note(steps, TAG_SAME_FUNCTION, at(0, 0));
	step_set(steps, INDEX, at(0, 0));
}

void lua_find_load(struct walker_program *steps, uint32_t opcode_mask, uint32_t register_mask,
		   uint8_t lowest, uint8_t highest)
{
	step_set(steps, OBJECT, indexed(OBJECT, SITE, 1, -LUA_INSTRUCTION_SIZE));
	step_load_bits(steps, INDEX, at(OBJECT, 0), register_mask);
	step_set(steps, SIZE, at(0, LOAD_DISTANCE_MAX));
	in_group(steps) {
		step_require_at_most(steps, at(SITE, 0), LOAD_DISTANCE_MAX);
		step_set(steps, SIZE, at(SITE, 0));
	}
	step_set(steps, CURSOR, at(0, LUA_INSTRUCTION_SIZE));
	in_array(steps, CURSOR, at(SIZE, 0), LUA_INSTRUCTION_SIZE) {
		step_load_bits(steps, SLOT_SCRATCH, difference(OBJECT, CURSOR),
			       opcode_mask | register_mask);
		step_require_at_most(steps, indexed(SLOT_SCRATCH, INDEX, -1, -lowest),
				     highest - lowest);
		step_set(steps, SIZE, at(0, 0));
	}
	step_require_value(steps, SIZE, 0);
	step_set(steps, CURSOR, indexed(OBJECT, CURSOR, -1, LUA_INSTRUCTION_SIZE));
}
