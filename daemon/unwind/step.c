// SPDX-License-Identifier: Apache-2.0
/* From a frame to its caller, by each kind of rule. */
#include "unwind/cursor.h"
#include "unwind/go.h"
#include "unwind/stack_memory.h"

static void take_return_address(struct registers *registers)
{
	register_write(registers, REGISTER_PC, plain_address(registers->value[REGISTER_RETURN]));
}

static bool find_cfa(const struct cursor *cursor, uint64_t *cfa)
{
	const struct rule *rule = cursor->rule;

	if (cursor->sp_is_low && rule->cfa_register == REGISTER_SP && rule->framed) {
		*cfa = cursor->registers.value[REGISTER_FP] - rule->saved[SAVED_FP];
		return true;
	}
	if (!register_read(&cursor->registers, rule->cfa_register, cfa))
		return false;
	if (rule->kind == RULE_SLOT && !stack_read(cursor->stack, *cfa + rule->slot, cfa))
		return false;
	*cfa += rule->cfa_offset;
	return true;
}

enum walk_end step_by_offsets(struct cursor *cursor)
{
	struct registers *registers = &cursor->registers;
	const struct sample *sample = cursor->stack;
	const struct rule *rule = cursor->rule;
	const uint8_t *saved = sample->is_32bit ? saved_registers_32 : saved_registers;
	uint64_t cfa, value;

	/* Only a function that was interrupted can have its return address in the link register. */
	if (!find_cfa(cursor, &cfa) || cfa < registers->value[REGISTER_SP] ||
	    (!rule->saved[SAVED_PC] && !cursor->exact))
		return END_NO_TABLE;
	if (rule->saved[SAVED_PC] && !stack_read(sample, cfa + rule->saved[SAVED_PC], &value)) {
		cursor->walk->cut_frame_size = cfa - registers->value[REGISTER_SP];
		return END_COPY;
	}

	/*
	 * A slot below the copy was popped in an epilogue: the register has that value already. One
	 * that lies in a gap of the copy leaves the register unknown.
	 */
	for (size_t i = 0; i < SAVED_COUNT; i++) {
		if (!rule->saved[i])
			continue;
		if (stack_read(sample, cfa + rule->saved[i], &value)) {
			register_write(registers, saved[i], value);
		} else if (cfa + rule->saved[i] >= registers->value[REGISTER_SP]) {
			registers->value[saved[i]] = 0;
			registers->valid &= ~(UINT64_C(1) << saved[i]);
		}
	}
	take_return_address(registers);
	/* To fake a call, Go's preemption first pushes the link register. */
	if (HAS_LINK_REGISTER && rule->kind == RULE_OFFSETS && rule->interrupted_caller &&
	    stack_read(sample, cfa, &registers->value[REGISTER_RETURN]))
		cfa += 2 * (uint64_t)WORD_SIZE;
	registers->value[REGISTER_SP] = cfa;
	cursor->sp_is_low = false;
	return END_ONWARD;
}

static enum walk_end step_in_general(struct cursor *cursor)
{
	const struct file_tables *tables = cursor->version->tables;
	Dwarf_Frame *frame =
		rules_frame(tables, cursor->address) ?: rules_frame(tables, cursor->address + 1);
	bool stepped =
		frame && !cursor->sp_is_low && dwarf_step(frame, cursor->stack, &cursor->registers);

	free(frame);
	if (stepped)
		take_return_address(&cursor->registers);
	return stepped ? END_ONWARD : END_COPY;
}

static enum walk_end step_from_signal(struct cursor *cursor)
{
	struct registers caller = cursor->registers;
	uint64_t sp = caller.value[REGISTER_SP];

	for (unsigned int i = 0; i < REGISTER_COUNT; i++) {
		if (cursor->sp_is_low ||
		    !stack_read(cursor->stack, sp + signal_register_offset(i), &caller.value[i]))
			return END_COPY;
	}
	cursor->registers = caller;
	return END_ONWARD;
}

enum walk_end step_by_frame_pointer(struct cursor *cursor)
{
	struct registers *registers = &cursor->registers;
	const struct sample *sample = cursor->stack;
	uint64_t word = word_size(sample), fp, caller_fp, pc;

	if (!register_read(registers, REGISTER_FP, &fp) || fp % word ||
	    fp < registers->value[REGISTER_SP] || !stack_read(sample, fp, &caller_fp) ||
	    !stack_read(sample, fp + word, &pc))
		return END_COPY;
	registers->value[REGISTER_FP] = caller_fp;
	registers->value[REGISTER_SP] = fp + 2 * word;
	registers->value[REGISTER_PC] = plain_address(pc);
	cursor->sp_is_low = HAS_LINK_REGISTER;
	return END_ONWARD;
}

/* Reads the link register, unless the leaf seems to have made a frame record or a call. */
static bool find_leaf_link(const struct cursor *cursor, uint64_t *pc)
{
	const uint64_t *values = cursor->registers.value;
	const struct file_tables *tables = cursor->version->tables;
	uint64_t recorded = 0;

	*pc = plain_address(values[REGISTER_RETURN]);
	stack_read(cursor->stack, values[REGISTER_FP] + WORD_SIZE, &recorded);
	return *pc != plain_address(recorded) &&
	       (space_find(cursor->walk->space, *pc) != cursor->mapping ||
		(tables && tables->eh_frame));
}

/* Stubs and hand-written leaves often touch no stack, so the call's return address is at hand. */
static bool step_from_frameless_leaf(struct cursor *cursor)
{
	bool at_leaf = cursor->walk->frames->len == cursor->first + 1;
	uint64_t *values = cursor->registers.value, pc;

	if (!cursor->may_guess_leaf || !at_leaf ||
	    !(HAS_LINK_REGISTER ? find_leaf_link(cursor, &pc)
				: stack_read(cursor->stack, values[REGISTER_SP], &pc)) ||
	    !space_find(cursor->walk->space, pc))
		return false;
	values[REGISTER_SP] += HAS_LINK_REGISTER ? 0 : word_size(cursor->stack);
	values[REGISTER_PC] = pc;
	cursor->sp_is_low = HAS_LINK_REGISTER;
	cursor->guessed_leaf = true;
	return true;
}

enum walk_end step_to_caller(struct cursor *cursor)
{
	switch (cursor->rule->kind) {
	case RULE_OFFSETS:
	case RULE_SLOT:
		return step_by_offsets(cursor);
	case RULE_GO_SYSTEMSTACK ... RULE_GO_CGOCALLBACK:
		return go_step(cursor);
	case RULE_GENERAL:
		return step_in_general(cursor);
	case RULE_SIGNAL:
		return step_from_signal(cursor);
	case RULE_FRAME_POINTER:
		return step_by_frame_pointer(cursor);
	default:
		return step_from_frameless_leaf(cursor) ? END_ONWARD
							: step_by_frame_pointer(cursor);
	}
}
