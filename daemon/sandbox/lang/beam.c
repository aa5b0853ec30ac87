// SPDX-License-Identifier: Apache-2.0
/* Finds the variables of Erlang's VM, and generates a walker that copies the running process's
 * stack. */
#include "lang/beam/beam.h"

#include "binary/instruction.h"
#include "sandbox/lang/walker_program.h"

#define RELEASE_FIRST 25
#define RELEASE_LAST 29
#define START_SIZE 128 /* of a function, in which it refers to the table of modules */

/* Where glibc and musl have a thread's keys, from the thread pointer. */
#define KEYS_LOWEST (HAS_LINK_REGISTER ? -0x700 : 0x80)
#define KEYS_IN_GLIBC (HAS_LINK_REGISTER ? KEYS_LOWEST : 0x310)
#define KEYS_END (HAS_LINK_REGISTER ? 0x400 : 0x520)
#define HEAP_LOWEST (4 * (int64_t)MIB)
#define MAPPED_LOWEST (INT64_C(1) << 32)
#define ADDRESS_MAX (INT64_C(1) << 56)

/* A scheduler's data begins with the address of its virtual registers, which are on its stack. */
#define REGISTERS_DEPTH_MIN (16 * (int64_t)KIB)
#define REGISTERS_DEPTH_MAX (256 * (int64_t)KIB)
#define REGISTERS_ALIGNMENT 64
#define C_STACK_MAX (128 * KIB)

/* Its running process is the only one among these fields. */
#define SCHEDULER_FIELDS 0x40
#define SCHEDULER_FIELDS_END 0x140
#define PID_TAG_MASK 0xf
#define PID_TAG 3
#define PROCESS_REGISTER 21 /* on arm64 */

#define MARGIN ((int64_t)KIB) /* the stack may have grown since its pointer was stored */
#define MARGIN_STEP 256
#define COPY_MAX (16 * KIB)
#define BLOCK_SIZE 512

enum {
	CURSOR = SLOT_FIRST_OWN,
	END,
	BLOCK,
	BLOCK_END,
	SCHEDULER,
	REGISTERS,
	PROCESS,
	HEAP_TOP,
	SAVED,
	START,
	ROOT,
};

/* The key's variable is static, so the thread's values are tried in turn. Success clears END. */
static void search_keys(struct walker_program *steps, int64_t lowest, int64_t end)
{
	step_set(steps, CURSOR, at(SLOT_THREAD_POINTER, lowest));
	step_set(steps, END, at(SLOT_THREAD_POINTER, end));
	in_array(steps, CURSOR, at(END, 0), WORD_SIZE) {
		step_load(steps, SCHEDULER, at(CURSOR, 0));
		step_require_at_most(steps, at(SCHEDULER, -HEAP_LOWEST), ADDRESS_MAX);
		step_require_bits(steps, at(CURSOR, 0), REGISTERS_ALIGNMENT - 1, 0);
		step_load(steps, REGISTERS, at(SCHEDULER, 0));
		step_require_at_most(
			steps, indexed(SLOT_THREAD_POINTER, REGISTERS, -1, -REGISTERS_DEPTH_MIN),
			REGISTERS_DEPTH_MAX);
		step_set(steps, END, at(0, 0));
	}
}

static void find_scheduler(struct walker_program *steps)
{
	search_keys(steps, KEYS_IN_GLIBC, KEYS_END);
	in_group(steps) {
		step_require_nonzero(steps, END);
		search_keys(steps, KEYS_LOWEST, KEYS_IN_GLIBC);
	}
	step_require_value(steps, END, 0);
	step_load_register(steps, CURSOR, REGISTER_SP);
	step_require_at_most(steps, indexed(REGISTERS, CURSOR, -1, REGISTERS_ALIGNMENT),
			     C_STACK_MAX);
	step_note(steps, TAG_SCHEDULER, at(0, 0));
}

static void find_process(struct walker_program *steps)
{
	step_set(steps, CURSOR, at(SCHEDULER, SCHEDULER_FIELDS));
	step_set(steps, END, at(SCHEDULER, SCHEDULER_FIELDS_END));
	in_array(steps, CURSOR, at(END, 0), WORD_SIZE) {
		step_load(steps, PROCESS, at(CURSOR, 0));
		step_require_at_most(steps, at(PROCESS, -MAPPED_LOWEST), ADDRESS_MAX);
		step_require_bits(steps, at(PROCESS, 0), PID_TAG_MASK, PID_TAG);
		step_load(steps, HEAP_TOP, at(PROCESS, beam_offsets->process_heap_top));
		step_load(steps, SAVED, at(PROCESS, beam_offsets->process_stack));
		step_require_order(steps, HEAP_TOP, SAVED);
		step_set(steps, END, at(0, 0));
	}
	step_require_value(steps, END, 0);
}

static void copy_stack(struct walker_program *steps, uint64_t normal_exit)
{
	step_set(steps, CURSOR, at(SAVED, 0));
	in_group(steps) {
		if (!HAS_LINK_REGISTER)
			continue;
		step_load_register(steps, START, PROCESS_REGISTER);
		step_require_equal(steps, START, PROCESS);
		step_load_register(steps, START, BEAM_STACK_REGISTER);
		step_require_order(steps, HEAP_TOP, START);
		step_require_at_most(steps, indexed(SAVED, START, -1, COPY_MAX), INT32_MAX);
		step_set(steps, CURSOR, at(START, 0));
	}
	/* The free space below a stack may never have been touched, and is then unreadable. */
	step_set(steps, START, at(CURSOR, 0));
	step_set(steps, BLOCK, at(0, MARGIN_STEP));
	in_array(steps, BLOCK, at(0, MARGIN + 1), MARGIN_STEP) {
		step_set(steps, END, at(BLOCK, 0));
		step_set(steps, BLOCK, at(0, MARGIN));
		step_load(steps, SLOT_SCRATCH, difference(CURSOR, END));
		step_set(steps, START, difference(CURSOR, END));
		step_require_order(steps, HEAP_TOP, START);
		step_set(steps, BLOCK, at(END, 0));
	}
	step_load(steps, ROOT, at(SLOT_BASE, (int64_t)normal_exit));
	step_set(steps, BLOCK, at(CURSOR, 0));
	step_set(steps, END, at(CURSOR, COPY_MAX));
	in_array(steps, BLOCK, at(END, 0), BLOCK_SIZE) {
		step_load(steps, SLOT_SCRATCH, at(BLOCK, 0));
		step_set(steps, CURSOR, at(BLOCK, 0));
		step_set(steps, BLOCK_END, at(BLOCK, BLOCK_SIZE));
		in_array(steps, CURSOR, at(BLOCK_END, 0), WORD_SIZE) {
			step_load(steps, SLOT_SCRATCH, at(CURSOR, 0));
			step_require_equal(steps, SLOT_SCRATCH, ROOT);
			step_set(steps, BLOCK_END, at(0, 0));
			step_set(steps, END, at(0, 0));
		}
	}
	step_note(steps, TAG_PROCESS_STACK_START, at(START, 0));
	step_note(steps, TAG_PROCESS_STACK_SAVED, at(SAVED, 0));
	step_set(steps, END, difference(CURSOR, START));
	step_copy(steps, TAG_STACK_BYTES, at(START, 0), END, MARGIN + COPY_MAX);
}

/* The table is static. A search of it loads it and its index first, or its first callee does. */
/* NOLINTNEXTLINE(misc-no-recursion): one call deep */
static uint64_t find_ranges(struct walker_program *steps, uint64_t function, uint64_t index,
			    bool may_call)
{
	struct reader code = elf_file_at(steps->elf, function);
	struct instruction instruction;

	for (size_t i = 0; i < START_SIZE; i += instruction.size) {
		uint64_t variable = flow_variable(reader_from(code, i), function + i);

		instruction = flow_decode(reader_from(code, i));
		if (instruction.flow == FLOW_UNKNOWN)
			break;
		if (instruction.calls)
			return may_call ? find_ranges(steps, function + i + instruction.target,
						      index, false)
					: 0;
		/* Both start as zeros, unlike a slot of the GOT that leads to the index. */
		if (variable && variable != index && variable - index + MIB < 2 * MIB &&
		    !elf_file_at(steps->elf, variable).left)
			return variable;
	}
	return 0;
}

void beam_inspect(struct walker_program *steps)
{
	struct beam_file file = { 0 };
	struct reader release;

	if (!builder_function(steps->builder, "enif_make_atom"))
		return;
	release = steps_find_text(steps, "than the current (Erlang/OTP ");
	file.release = strtoul(reader_string(&release), NULL, 10);
	file.active_index = elf_file_variable(steps->elf, "the_active_code_index");
	file.atoms = elf_file_variable(steps->elf, "erts_atom_table");
	file.normal_exit = elf_file_variable(steps->elf, "beam_normal_exit");
	file.purger = elf_file_variable(steps->elf, "erts_code_purger");
	file.ranges =
		find_ranges(steps, builder_function(steps->builder, "erts_lookup_function_info"),
			    file.active_index, true);
	if (!file.ranges || !file.active_index || !file.atoms || !file.normal_exit ||
	    !file.purger) {
		steps_give_up(steps, "its frames have no Erlang names: it has too few symbols");
		return;
	}
	if (file.release < RELEASE_FIRST || file.release > RELEASE_LAST ||
	    !steps_find_text(steps, "asmjit").left) {
		steps_give_up(steps,
			      "its frames have no Erlang names: OTP %u is not known, or has no JIT",
			      (unsigned int)file.release);
		return;
	}
	steps_set_offsets(steps, &file, sizeof(file));
	find_scheduler(steps);
	find_process(steps);
	copy_stack(steps, file.normal_exit);
}
