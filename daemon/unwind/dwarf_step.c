// SPDX-License-Identifier: Apache-2.0
/* The slow step to a caller, for rules that are DWARF expressions. Drain thread. */
#include <dwarf.h>

#include "unwind/cursor.h"
#include "unwind/stack_memory.h"

/* The evaluator has no branch operations, which no real table needs, so every expression ends. */
struct machine {
	const struct sample *sample;
	const struct registers *registers;
	uint64_t cfa;
	uint64_t stack[16];
	size_t depth;
	bool is_value; /* the result is the value, and not where it is stored */
	bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
	machine->failed |= machine->depth == ARRAY_SIZE(machine->stack);
	if (!machine->failed)
		machine->stack[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
	machine->failed |= !machine->depth;
	return machine->failed ? 0 : machine->stack[--machine->depth];
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	uint64_t value = 0;

	machine->failed |= !register_read(machine->registers,
					  our_register(machine->sample->is_32bit, number), &value);
	push(machine, value + offset);
}

static uint64_t combine(struct machine *machine, uint8_t atom)
{
	uint64_t right = pop(machine), left = pop(machine);

	switch (atom) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	default:
		machine->failed = true;
		return 0;
	}
}

static void execute(struct machine *machine, const Dwarf_Op *op)
{
	uint64_t value = 0;

	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(machine, op->atom - DW_OP_lit0);
		break;
	case DW_OP_const1u ... DW_OP_consts:
		push(machine, op->number);
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		push_register(machine, op->atom - DW_OP_breg0, op->number);
		break;
	case DW_OP_bregx:
		push_register(machine, op->number, op->number2);
		break;
	case DW_OP_regx:
		push_register(machine, op->number, 0);
		machine->is_value = true;
		break;
	case DW_OP_stack_value:
		machine->is_value = true;
		break;
	case DW_OP_call_frame_cfa:
		push(machine, machine->cfa);
		break;
	case DW_OP_plus_uconst:
		push(machine, pop(machine) + op->number);
		break;
	case DW_OP_deref:
		machine->failed |= !stack_read(machine->sample, pop(machine), &value);
		push(machine, value);
		break;
	case DW_OP_drop:
		pop(machine);
		break;
	case DW_OP_nop:
		break;
	default:
		push(machine, combine(machine, op->atom));
	}
}

static uint64_t evaluate(struct machine *machine, const Dwarf_Op *ops, size_t count)
{
	machine->depth = 0;
	machine->is_value = machine->failed = false;
	for (size_t i = 0; i < count && !machine->failed; i++)
		execute(machine, &ops[i]);
	return pop(machine);
}

bool dwarf_step(Dwarf_Frame *frame, const struct sample *sample, struct registers *registers)
{
	const struct registers callee = *registers;
	struct machine machine = { .sample = sample, .registers = &callee };
	struct registers caller = callee;
	Dwarf_Op scratch[3], *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count))
		return false;
	machine.cfa = evaluate(&machine, ops, count);
	if (machine.failed)
		return false;
	caller.valid &= ~(UINT64_C(1) << REGISTER_PC);
	register_write(&caller, REGISTER_SP, machine.cfa);
	for (unsigned int number = 0; our_register(sample->is_32bit, number) < REGISTER_COUNT;
	     number++) {
		uint64_t value;

		if (dwarf_frame_register(frame, (int)number, scratch, &ops, &count) || !count)
			continue;
		value = evaluate(&machine, ops, count);
		if (!machine.failed && (machine.is_value || stack_read(sample, value, &value)))
			register_write(&caller, our_register(sample->is_32bit, number), value);
	}
	if (!(caller.valid & UINT64_C(1) << REGISTER_RETURN))
		return false;
	*registers = caller;
	return true;
}
