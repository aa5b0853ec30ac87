/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Erlang's virtual machine, with its JIT. Each Erlang process has a stack of its own, on which the
 * words that point into code are return addresses. C code runs on the scheduler thread's stack.
 * Whichever thread owns the struct jit.
 */
#pragma once

#include "lang/jit/jit.h"

/* Where JIT code keeps the Erlang stack's pointer: always on arm64, and on x86-64 around C calls.
 */
#define BEAM_STACK_REGISTER (HAS_LINK_REGISTER ? 20 : REGISTER_FP)
#define BEAM_IN_LINK_REGISTER (-WORD_SIZE)

/* These are the same in every known release. */
static const struct beam_offsets {
	uint16_t process_heap_top, process_stack;
	uint64_t ranges_size, ranges_count, range_size, header_lines;
	uint64_t function_module, function_name, function_arity, function_code;
	uint64_t lines_entry_size, lines_entries, lines_functions;
	uint64_t atoms_segments, atoms_in_segment, atom_length, atom_text;
} beam_offsets[] = {
#include "lang/beam/offsets.inc"
};

/* PART_OFFSETS: the release, and the addresses of variables. */
struct beam_file {
	uint64_t release, ranges, active_index, atoms, normal_exit, purger;
};

struct beam {
	struct beam_file at; /* in the process */
	uint64_t root; /* the return address that ends every stack */
	uint64_t *first_modules; /* the starts of those that were loaded at the first read */
	size_t first_module_count;
};

/* Where JIT code gets its stack pointer from, when the C code that it has called returns. */
enum beam_stack_source {
	BEAM_STACK_UNKNOWN,
	BEAM_STACK_IN_REGISTER,
	BEAM_STACK_IN_PROCESS,
};

/* An address in JIT code. It has no method if it is in the code that all modules share. */
struct beam_place {
	uint64_t key;
	struct beam_module *module;
	const struct method *method;
	uint32_t line;
	int32_t frame_size; /* at least; or BEAM_IN_LINK_REGISTER */
	enum beam_stack_source stack_source;
};

/* Whether the atom table is where it is expected, and has been filled. */
bool beam_has_atoms(struct jit *jit, const struct beam *beam);

void beam_note_first_modules(struct jit *jit, struct beam *beam);

uint64_t beam_epoch(struct jit *jit);

/* Returns NULL if that code has gone, or may be newer than @request. */
const struct beam_place *beam_find_place(struct jit *jit, const struct unwind_request *request,
					 uint64_t pc, bool exact);

/* The bytes below the return address, once the function at the start of @code has run to its end.
 */
int32_t beam_frame_size(struct reader code);

/*
 * @code begins where a call of C returns to. Shared code reloads the pointer before any branch,
 * except in the scheduler's loop, which runs for no process.
 */
enum beam_stack_source beam_stack_source(struct reader code, bool may_branch);
