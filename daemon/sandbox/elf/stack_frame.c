// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/stack_frame.h"

#ifdef __x86_64__

#define LARGEST_FRAME (1 << 24)
#define RELATIVE_TO_PC 16

/* The operands of an instruction with a one-byte opcode. Registers have their DWARF numbers. */
struct x86_operands {
	unsigned int opcode, extension;
	bool wide;
	uint8_t reg, rm; /* @rm is a memory operand's base, or NO_REGISTER if it has an index */
	uint8_t in_opcode;
	bool in_memory;
	int32_t displacement, immediate;
};

/* The first eight registers are encoded in the order of i386's DWARF numbers. */
static uint8_t dwarf_number(unsigned int encoded, bool extended)
{
	return extended ? 8 + encoded % 8 : register_from_32(encoded % 8);
}

static int32_t take_signed(struct reader *code, size_t size)
{
	uint32_t value = reader_uint(code, size);

	return size == 1 ? (int8_t)value : (int32_t)value;
}

/* An opcode with no ModRM byte gets operands that mean nothing. */
static struct x86_operands read_operands(struct reader code, bool is_32bit)
{
	unsigned int rex = code.left && *code.at >> 4 == 4 ? reader_uint(&code, 1) : 0;
	unsigned int opcode = reader_uint(&code, 1), modrm = reader_uint(&code, 1);
	unsigned int mode = modrm >> 6, base = modrm & 7;
	struct x86_operands operands = {
		.opcode = opcode,
		.extension = modrm >> 3 & 7,
		.wide = rex & 8 || is_32bit,
		.reg = dwarf_number(modrm >> 3, rex & 4),
		.in_opcode = dwarf_number(opcode, rex & 1),
		.in_memory = mode != 3,
	};
	bool has_sib = operands.in_memory && base == 4, has_index = false;

	if (has_sib) {
		unsigned int sib = reader_uint(&code, 1);

		base = sib & 7;
		has_index = (sib >> 3 & 7) != 4 || rex & 2;
	}
	operands.rm = has_index ? NO_REGISTER : dwarf_number(base, rex & 1);
	if (!mode && base == 5)
		operands.rm = has_sib || is_32bit ? NO_REGISTER : RELATIVE_TO_PC;
	if (mode == 1 || mode == 2 || (!mode && base == 5))
		operands.displacement = take_signed(&code, mode == 1 ? 1 : 4);
	operands.immediate = take_signed(&code, MIN(code.left, 4));
	return operands;
}

struct stack_frame stack_frame_at_entry(bool is_32bit)
{
	int16_t word = is_32bit ? sizeof(uint32_t) : sizeof(uint64_t);

	return (struct stack_frame){
		.depth = word, .saved[SAVED_PC] = (int16_t)-word, .base = NO_REGISTER, .word = word
	};
}

static bool is_32bit(const struct stack_frame *frame)
{
	return frame->word == sizeof(uint32_t);
}

static bool has_frame_pointer(const struct stack_frame *frame)
{
	return frame->base == REGISTER_FP && frame->saved[SAVED_FP] &&
	       frame->base_offset == -frame->saved[SAVED_FP];
}

static void forget_base(struct stack_frame *frame)
{
	frame->base = NO_REGISTER;
	frame->base_offset = frame->slot = 0;
	frame->base_is_stored = false;
}

/* When the stack shrinks past a saved register's slot, that register has been restored. */
static void set_depth(struct stack_frame *frame, int64_t depth)
{
	bool shrinks = frame->depth == DEPTH_UNKNOWN || depth < frame->depth;

	frame->depth = depth >= 0 && depth < LARGEST_FRAME ? (int32_t)depth : DEPTH_UNKNOWN;
	if (!has_frame_pointer(frame) && frame->base_offset > frame->depth)
		forget_base(frame);
	for (size_t i = 0; shrinks && i < SAVED_COUNT; i++) {
		if (i == SAVED_PC || -frame->saved[i] <= depth)
			continue;
		if (i == SAVED_FP && has_frame_pointer(frame))
			forget_base(frame);
		frame->saved[i] = 0;
	}
}

static void grow(struct stack_frame *frame, int64_t size)
{
	if (frame->base_is_stored)
		frame->slot = (int32_t)(frame->slot + size);
	if (frame->depth != DEPTH_UNKNOWN)
		set_depth(frame, frame->depth + size);
}

static void lose_depth(struct stack_frame *frame)
{
	if (frame->base_is_stored)
		forget_base(frame);
	frame->depth = DEPTH_UNKNOWN;
}

/* A function cannot have changed a callee-saved register before it first stores it. */
static void store(struct stack_frame *frame, uint8_t reg, int32_t displacement)
{
	int64_t offset = (int64_t)displacement - frame->depth;

	if (frame->depth == DEPTH_UNKNOWN) {
		if (reg == frame->base && !frame->base_is_stored && !has_frame_pointer(frame)) {
			frame->base_is_stored = true;
			frame->slot = displacement;
		}
		return;
	}
	for (size_t i = 0; i < SAVED_COUNT; i++) {
		if ((is_32bit(frame) ? saved_registers_32 : saved_registers)[i] == reg && reg &&
		    !frame->saved[i] && offset < -frame->word && offset > INT16_MIN)
			frame->saved[i] = (int16_t)offset;
	}
}

/* The register @to becomes the register @from plus @offset. */
static void copy(struct stack_frame *frame, uint8_t to, uint8_t from, int32_t offset)
{
	if (to == REGISTER_SP && from == REGISTER_SP) {
		grow(frame, -(int64_t)offset);
	} else if (to == REGISTER_SP && from == frame->base && from != NO_REGISTER) {
		frame->base_is_stored = false;
		frame->slot = 0;
		set_depth(frame, (int64_t)frame->base_offset - offset);
	} else if (to == REGISTER_SP) {
		forget_base(frame);
		lose_depth(frame);
	} else if (from == REGISTER_SP && frame->depth != DEPTH_UNKNOWN && offset >= 0 &&
		   offset <= frame->depth && !has_frame_pointer(frame)) {
		frame->base = to;
		frame->base_offset = frame->depth - offset;
	}
}

static void move(struct stack_frame *frame, const struct x86_operands *operands)
{
	bool loads = operands->opcode == 0x8b, on_stack = operands->rm == REGISTER_SP;

	if (!operands->in_memory)
		copy(frame, loads ? operands->reg : operands->rm,
		     loads ? operands->rm : operands->reg, 0);
	else if (!loads && on_stack)
		store(frame, operands->reg, operands->displacement);
	else if (loads && operands->reg == REGISTER_SP)
		copy(frame, REGISTER_SP,
		     on_stack && frame->base_is_stored && operands->displacement == frame->slot
			     ? frame->base
			     : NO_REGISTER,
		     0);
}

/* The extension picks add, or, adc, sbb, and, sub, xor or cmp. */
static enum stack_effect compute_with_immediate(struct stack_frame *frame,
						const struct x86_operands *operands)
{
	int64_t size =
		operands->extension == 5 ? operands->immediate : -(int64_t)operands->immediate;

	if (operands->in_memory || operands->rm != REGISTER_SP || operands->extension == 7)
		return EFFECT_OTHER;
	if (operands->extension % 5) {
		lose_depth(frame);
		return EFFECT_OTHER;
	}
	grow(frame, size);
	return size > 0 ? EFFECT_GROWTH : EFFECT_OTHER;
}

static void compute(struct stack_frame *frame, const struct x86_operands *operands)
{
	uint8_t result = operands->opcode & 2  ? operands->reg
			 : operands->in_memory ? NO_REGISTER
					       : operands->rm;
	bool clears =
		operands->opcode >> 3 == 6 && !operands->in_memory && operands->reg == operands->rm;

	if (result == REGISTER_SP)
		lose_depth(frame);
	/* By the ABI, a zero frame pointer marks the outermost frame. Others save it first. */
	if (clears && result == REGISTER_FP && !frame->saved[SAVED_FP] && frame->made_system_call)
		frame->is_root = true;
}

static enum stack_effect push(struct stack_frame *frame, uint8_t reg)
{
	grow(frame, frame->word);
	if (reg != NO_REGISTER)
		store(frame, reg, 0);
	return EFFECT_GROWTH;
}

static enum stack_effect apply(struct stack_frame *frame, const struct x86_operands *operands)
{
	unsigned int opcode = operands->opcode;

	switch (opcode) {
	case 0x50 ... 0x57:
		return push(frame, operands->in_opcode);
	case 0x68:
	case 0x6a:
	case 0x9c:
		return push(frame, NO_REGISTER);
	case 0xc9: /* leave */
		copy(frame, REGISTER_SP, REGISTER_FP, 0);
		grow(frame, -frame->word);
		break;
	case 0x58 ... 0x5f:
		if (operands->in_opcode == REGISTER_SP)
			copy(frame, REGISTER_SP,
			     frame->base_is_stored && !frame->slot ? frame->base : NO_REGISTER, 0);
		else
			grow(frame, -frame->word);
		break;
	case 0x8f:
	case 0x9d:
		grow(frame, -frame->word);
		break;
	case 0x81:
	case 0x83:
		return compute_with_immediate(frame, operands);
	case 0x87: /* xchg */
		if (operands->reg == REGISTER_SP ||
		    (!operands->in_memory && operands->rm == REGISTER_SP))
			copy(frame, REGISTER_SP, NO_REGISTER, 0);
		break;
	case 0x89:
	case 0x8b:
		if (operands->wide)
			move(frame, operands);
		break;
	case 0x8d: /* lea */
		if (operands->rm == RELATIVE_TO_PC)
			return EFFECT_ADDRESS;
		/* Once there is a base, any other register that lea sets points to a local. */
		if (operands->reg == REGISTER_SP || frame->base == NO_REGISTER)
			copy(frame, operands->reg, operands->rm, operands->displacement);
		break;
	case 0xe8:
		return EFFECT_DIRECT_CALL;
	case 0xff:
		if (operands->extension == 6)
			return push(frame, NO_REGISTER);
		return operands->extension == 2 ? EFFECT_CALL : EFFECT_OTHER;
	default:
		/* add, or, adc, sbb, and, sub and xor, on whole registers */
		if (opcode < 0x38 && (opcode % 8 == 1 || opcode % 8 == 3))
			compute(frame, operands);
	}
	return EFFECT_OTHER;
}

static bool is_padding(struct reader code)
{
	while (code.left > 1 && (*code.at == 0x66 || *code.at == 0x2e))
		reader_take(&code, 1);
	return *code.at == 0x90 || *code.at == 0xcc ||
	       (code.left > 2 && !memcmp(code.at, "\x0f\x1f", 2)) ||
	       (code.left == 2 && !memcmp(code.at, "\0", 2));
}

/* Most assembly is vector instructions, which start with a prefix or an escape. */
static bool may_matter(struct reader code)
{
	unsigned int first = code.at[code.left > 1 && *code.at >> 4 == 4];

	return first != 0x0f && first != 0x62 && first != 0x66 && first >> 1 != 0xc4 >> 1 &&
	       first >> 1 != 0xf2 >> 1;
}

/* Whether an instruction moves or computes without the stack pointer, frame pointer or pc. */
static bool is_between_others(const struct x86_operands *operands)
{
	unsigned int opcode = operands->opcode;

	return (opcode < 0x40 || (opcode >= 0x80 && opcode < 0x8f)) &&
	       operands->rm != REGISTER_SP && operands->rm != REGISTER_FP &&
	       operands->rm != RELATIVE_TO_PC && operands->reg != REGISTER_SP;
}

/* i386 has inc and dec in place of REX, and shorter addresses. Its other forms are the same. */
static struct instruction decode(struct reader code, bool is_32bit)
{
	if (is_32bit && code.left && *code.at >> 4 == 4)
		return (struct instruction){ .flow = FLOW_ON, .size = 1 };
	if (is_32bit && code.left >= 5 && *code.at >> 2 == 0xa0 >> 2)
		return (struct instruction){ .flow = FLOW_ON, .size = 5 };
	return flow_decode(code);
}

enum stack_effect stack_frame_execute(struct stack_frame *frame, struct reader code,
				      struct instruction *instruction)
{
	struct x86_operands operands;
	enum stack_effect effect;

	*instruction = decode(code, is_32bit(frame));
	if (instruction->flow == FLOW_UNKNOWN) {
		instruction->size = 1;
		return EFFECT_LOST;
	}
	code.left = instruction->size;
	if (is_padding(code))
		return EFFECT_PADDING;
	/* The prefix that a linker leaves when it makes a call through the GOT direct. */
	if (code.left == 6 && !memcmp(code.at, "\x67\xe8", 2))
		return EFFECT_DIRECT_CALL;
	if (code.left == 2 && !memcmp(code.at, "\x0f\x05", 2))
		frame->made_system_call = true;
	else if (instruction->flow == FLOW_ON && !may_matter(code))
		return EFFECT_NONE;
	operands = read_operands(code, is_32bit(frame));
	if (instruction->flow == FLOW_ON && is_between_others(&operands))
		return EFFECT_NONE;
	effect = apply(frame, &operands);
	if (effect == EFFECT_ADDRESS)
		instruction->target = (int64_t)code.left + operands.displacement;
	if (frame->is_root)
		*frame = (struct stack_frame){ .depth = DEPTH_UNKNOWN,
					       .is_root = true,
					       .word = frame->word };
	else if (frame->depth == DEPTH_UNKNOWN && frame->base == NO_REGISTER)
		return EFFECT_LOST;
	return effect;
}

struct derived_rule stack_frame_rule(const struct stack_frame *frame)
{
	struct derived_rule rule = { .kind = frame->is_root ? DERIVED_ROOT : DERIVED_REGISTER };

	if (frame->is_root)
		return rule;
	/* vfork() keeps its return address in a register. */
	if (!frame->depth)
		return (struct derived_rule){ .kind = DERIVED_NONE };
	memcpy(rule.saved, frame->saved, sizeof(rule.saved));
	rule.cfa_register = REGISTER_SP;
	rule.cfa_offset = frame->depth;
	if (frame->depth != DEPTH_UNKNOWN && !has_frame_pointer(frame))
		return rule;
	rule.cfa_offset = frame->base_offset;
	if (frame->base_is_stored) {
		rule.kind = DERIVED_SLOT;
		rule.slot = frame->slot;
	} else {
		rule.cfa_register = frame->base;
	}
	return rule;
}

#endif
