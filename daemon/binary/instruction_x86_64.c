// SPDX-License-Identifier: Apache-2.0
#include "binary/instruction.h"

#ifdef __x86_64__

#define LONGEST 15
#define ENDBR64 0xfa1e0ff3

/*
 * What follows each opcode, after the opcode maps in Intel's manual:
 *   . nothing   m ModRM   b 8 bits   w 16 bits   e 24 bits   z 16 or 32 bits   v up to 64 bits
 *   B, Z  ModRM and b, z   g ModRM, and an immediate for TEST   o an address
 *   j, J  a displacement of 8 or 32 bits   p a prefix   r REX   V VEX or EVEX   x invalid
 *   1, 2, 3  an opcode of that map
 */
/* clang-format off */
static const char shapes[2][257] = {
	"mmmmbzxxmmmmbzx1" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"rrrrrrrrrrrrrrrr" "................" "xxVmppppzZbB...." "jjjjjjjjjjjjjjjj"
	"BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.VVBZe.w..bx." "mmmmxxx.mmmmmmmm" "jjjjbbbbJJxj...." "p.pp..gg......mm",

	"mmmmx.....x.xm.x" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.2x3xxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
	"JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm",
};
/* clang-format on */

struct decoder {
	struct reader code;
	bool narrow, wide, short_address;
	unsigned int map, opcode, extension; /* the last is ModRM's reg field */
	unsigned int rex, mode, rm; /* the last two are ModRM's other fields */
	enum operand operand;
	int32_t displacement;
	char shape;
};

/* Unlike strchr(), this inlines to a few comparisons. It dominates the time on a large file. */
static inline bool has_shape(const struct decoder *decoder, const char *choices)
{
	while (*choices && *choices != decoder->shape)
		choices++;
	return *choices;
}

static unsigned int next_byte(struct decoder *decoder)
{
	return reader_uint(&decoder->code, 1);
}

static void read_from_map(struct decoder *decoder, unsigned int map)
{
	decoder->map = map;
	decoder->opcode = next_byte(decoder);
	decoder->shape = (char)(map < 2 ? shapes[map][decoder->opcode] : "xxmBxmmx"[MIN(map, 7)]);
}

static void read_vex(struct decoder *decoder)
{
	unsigned int first = next_byte(decoder), map = 1;

	if (decoder->opcode != 0xc5) {
		map = first & (decoder->opcode == 0xc4 ? 0x1f : 7);
		reader_take(&decoder->code, decoder->opcode == 0xc4 ? 1 : 2);
	}
	read_from_map(decoder, map ?: 7);
	if (!has_shape(decoder, ".mB"))
		decoder->shape = 'x';
}

static void read_opcode(struct decoder *decoder)
{
	for (read_from_map(decoder, 0); has_shape(decoder, "pr"); read_from_map(decoder, 0)) {
		decoder->narrow |= decoder->opcode == 0x66;
		decoder->short_address |= decoder->opcode == 0x67;
		decoder->wide = decoder->shape == 'r' && decoder->opcode & 8;
		decoder->rex = decoder->shape == 'r' ? decoder->opcode : 0;
	}
	if (decoder->shape == 'V')
		read_vex(decoder);
	while (has_shape(decoder, "123"))
		read_from_map(decoder, decoder->shape - '0');
}

static void read_modrm(struct decoder *decoder)
{
	unsigned int modrm = next_byte(decoder), mode = modrm >> 6, base = modrm & 7;

	decoder->extension = modrm >> 3 & 7;
	decoder->mode = mode;
	decoder->rm = base;
	if (mode != 3 && base == 4)
		base = next_byte(decoder) & 7;
	if (mode == 1)
		reader_take(&decoder->code, 1);
	else if (mode == 2 || (!mode && base == 5))
		decoder->displacement = (int32_t)reader_u32(&decoder->code);
	if (!mode && base == 5)
		decoder->operand = decoder->rm == 5 ? OPERAND_SLOT : OPERAND_TABLE;
}

static size_t immediate_size(const struct decoder *decoder)
{
	size_t operand = decoder->narrow && !decoder->wide ? 2 : 4;

	switch (decoder->shape) {
	case 'b':
	case 'B':
	case 'j':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'J':
		return 4;
	case 'z':
	case 'Z':
		return operand;
	case 'v':
		return decoder->wide ? 8 : operand;
	case 'o':
		return decoder->short_address ? 4 : 8;
	case 'g':
		return decoder->extension > 1 ? 0 : decoder->opcode & 1 ? operand : 1;
	default:
		return 0;
	}
}

static enum flow flow_of(const struct decoder *decoder)
{
	switch (decoder->map << 8 | decoder->opcode) {
	case 0xc3:
		return FLOW_RETURN;
	case 0xe8: /* call */
		return FLOW_ON;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xff:
		return decoder->extension / 2 == 2 ? FLOW_INDIRECT_JUMP : FLOW_ON;
	case 0x8f: /* pop, or AMD's XOP */
		return decoder->extension ? FLOW_UNKNOWN : FLOW_ON;
	case 0xcc:
	case 0xf4:
	case 0x10b:
		return FLOW_TRAP;
	default:
		return has_shape(decoder, "jJ") ? FLOW_BRANCH : FLOW_ON;
	}
}

static void decode_operand(const struct decoder *decoder, struct instruction *instruction)
{
	uint32_t rm = decoder->mode == 3 ? 1U << (decoder->rm | (decoder->rex & 1) << 3) : 0;
	unsigned int opcode = decoder->map << 8 | decoder->opcode;
	bool calls_indirectly = opcode == 0xff && decoder->extension == 2;

	instruction->calls =
		opcode == 0xe8 || (calls_indirectly && decoder->operand == OPERAND_SLOT);
	if (opcode == 0x01)
		instruction->adds_to = rm;
	if (opcode == 0x03)
		instruction->adds_to = 1U << (decoder->extension | (decoder->rex & 4) << 1);
	if (instruction->flow != FLOW_INDIRECT_JUMP && !calls_indirectly)
		return;
	instruction->jumps_by = rm;
	instruction->operand = decoder->operand;
	instruction->target = decoder->displacement;
	if (decoder->operand == OPERAND_SLOT)
		instruction->target += (int64_t)instruction->size;
}

struct instruction flow_decode(struct reader code)
{
	struct reader longest = reader_of(code.at, MIN(code.left, LONGEST));
	/* .narrow is given because an old gcc warns if only the first field is. */
	struct decoder decoder = { .code = longest, .narrow = false };
	struct instruction instruction = { .flow = FLOW_UNKNOWN };
	uint64_t immediate;

	read_opcode(&decoder);
	if (has_shape(&decoder, "mBZg"))
		read_modrm(&decoder);
	immediate = reader_uint(&decoder.code, immediate_size(&decoder));
	if (decoder.code.failed || decoder.shape == 'x')
		return instruction;
	instruction.size = decoder.code.at - code.at;
	instruction.flow = reader_u32(&code) == ENDBR64 ? FLOW_LANDING : flow_of(&decoder);
	instruction.target = (int64_t)instruction.size +
			     (decoder.shape == 'j' ? (int8_t)immediate : (int32_t)immediate);
	decode_operand(&decoder, &instruction);
	return instruction;
}

uint64_t flow_variable(struct reader code, uint64_t address)
{
	struct decoder decoder = { .code = reader_of(code.at, MIN(code.left, LONGEST)),
				   .narrow = false };

	read_opcode(&decoder);
	if (has_shape(&decoder, "mBZg"))
		read_modrm(&decoder);
	return decoder.operand == OPERAND_SLOT
		       ? address + flow_decode(code).size + decoder.displacement
		       : 0;
}

size_t flow_next_transfer(struct reader code, size_t from)
{
	while (from < code.left && code.at[from] != 0xe8 && code.at[from] != 0xe9)
		from++;
	return from;
}

#endif
