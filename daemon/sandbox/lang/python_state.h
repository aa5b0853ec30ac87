/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the CPython thread states that the sampled thread is running. Sandbox only. */
#pragma once

#include "sandbox/lang/walker_program.h"

/* A field that a version lacks has the offset 0. */
struct python_offsets {
	uint16_t interpreters, interpreter_next, interpreter_threads;
	uint16_t thread_next, thread_id, thread_frame, thread_context;
	uint16_t thread_cframe, cframe_frame, thread_chunk, chunk_previous, chunk_data;
	uint16_t frame_previous, frame_code, frame_instr, frame_owner, entry_owner, frame_copy;
	uint16_t code_name, code_file, code_first_line, code_lines, code_bytecode;
	uint16_t code_copies, copies_array; /* a thread's own bytecode, without the GIL */
	uint16_t object_type, object_size, type_flags, type_item_size, bytes_data;
	uint16_t text_state, ascii_data, wide_data, kind_bit, compact_bit, ascii_bit;
	uint16_t context_vars, vars_root;
};

enum {
	THREAD = SLOT_FIRST_OWN, /* the state that was found */
	FLOOR, /* where on the stack the search for states goes on */
	FRAME,
	CODE,
	OBJECT,
	SIZE,
	FIRST_LEVEL, /* the first of two slots for each level of the HAMT */
	LABELLED = FIRST_LEVEL, /* at first, THREAD if its labels can be trusted; else 0 */
};

/*
 * The steps that the next statement adds run for each running state, innermost first. There are
 * several if one interpreter has called another. The steps must not change THREAD or FLOOR. @head
 * is the address of the variable that points to the first interpreter.
 */
#define for_each_running_state(steps, of, head) \
	for (size_t loop = python_state_open(steps, of, head); loop; loop = step_close(steps, loop))

size_t python_state_open(struct walker_program *steps, const struct python_offsets *of,
			 uint64_t head);
