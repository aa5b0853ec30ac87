/* SPDX-License-Identifier: Apache-2.0 */
/* The unwind cursor, and the steps that move it to a caller. Private to unwind/. Drain thread. */
#pragma once

#include "unwind/unwind.h"

struct cursor {
	struct walk *walk;
	const struct sample *stack; /* the stack being read: the walk's sample, or @other */
	struct other_stack *other;
	size_t first; /* the leaf's index in the frames */
	size_t visits; /* more than the frames, since some are left out */
	struct registers registers;
	struct go_progress go;
	bool exact; /* the pc is an interrupted instruction, not a return address */
	bool sp_is_low; /* sp is only a lower bound, as after a frame record on arm64 */
	bool may_guess_leaf, guessed_leaf, in_chain;

	/* The frame that was last visited. */
	const struct mapping *mapping;
	const struct file_version *version;
	const struct segment *segment;
	uint64_t address;
	const struct rule *rule;
};

/* A stack that the thread is not on, in the form of a sample. */
struct other_stack {
	struct sample sample;
	uint64_t chain[MAX_USER_FRAMES];
};

/*
 * Each of these moves the registers to the caller of the last frame, and returns END_ONWARD. After
 * END_COPY nothing has changed, so the step can be tried again with another stack.
 */
enum walk_end step_to_caller(struct cursor *cursor);
enum walk_end step_by_offsets(struct cursor *cursor);
enum walk_end step_by_frame_pointer(struct cursor *cursor);

/* Sets the rule to that for @offset in the cursor's version, or to one of RULE_NONE. */
void cursor_find_rule(struct cursor *cursor, uint64_t offset);

/* Whether the frame at @place in the cursor's version has @count callers with unwind tables. */
bool cursor_has_callers(struct cursor cursor, uint64_t place, size_t count);

/* If PCRE called the JIT code at the pc, moves the registers to that call. Else END_NO_TABLE. */
enum walk_end step_out_of_regex(struct cursor *cursor);

/* If the JIT code at the pc runs in an evaluator's frame, moves the registers there. */
bool step_into_evaluator(struct cursor *cursor);

/* Corrects the stack pointer in an evaluator whose unwind table does not know its subroutines. */
void step_to_evaluator_sp(struct cursor *cursor);

/* Moves @registers to the caller. Returns false if the CFA or the return address is unknown. */
bool dwarf_step(Dwarf_Frame *frame, const struct sample *sample, struct registers *registers);
