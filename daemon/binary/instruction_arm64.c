// SPDX-License-Identifier: Apache-2.0
#include "binary/instruction.h"

#ifdef __aarch64__

/* A displacement counts instructions, and has @bits bits from @shift up. */
static const struct form {
	uint32_t mask, value;
	enum flow flow;
	unsigned int shift, bits;
} forms[] = {
	{ 0xfc000000, 0x14000000, FLOW_JUMP, 0, 26 }, /* b */
	{ 0xfc000000, 0x94000000, FLOW_ON, 0, 26 }, /* bl */
	{ 0xff000000, 0x54000000, FLOW_BRANCH, 5, 19 }, /* b.cond */
	{ 0x7e000000, 0x34000000, FLOW_BRANCH, 5, 19 }, /* cbz, cbnz */
	{ 0x7e000000, 0x36000000, FLOW_BRANCH, 5, 14 }, /* tbz, tbnz */
	{ 0xfffffc1f, 0xd65f0000, FLOW_RETURN, 0, 0 },
	{ 0xfffffbff, 0xd65f0bff, FLOW_UNKNOWN, 0, 0 }, /* retaa and retab, which take no probe */
	{ 0xfefff000, 0xd61f0000, FLOW_INDIRECT_JUMP, 0, 0 },
	{ 0xffe0001f, 0xd4200000, FLOW_TRAP, 0, 0 }, /* brk */
	{ 0xffff0000, 0x00000000, FLOW_TRAP, 0, 0 }, /* udf */
	{ 0xffffff3f, 0xd503241f, FLOW_LANDING, 0, 0 }, /* bti */
	{ 0xffffffbf, 0xd503233f, FLOW_LANDING, 0, 0 }, /* paciasp, pacibsp */
};

struct instruction flow_decode(struct reader code)
{
	uint32_t word = reader_u32(&code);
	struct instruction instruction = { .flow = code.failed ? FLOW_UNKNOWN : FLOW_ON,
					   .size = sizeof(word) };

	for (const struct form *form = forms; form < forms + ARRAY_SIZE(forms); form++) {
		int64_t sign = INT64_C(1) << form->bits >> 1;

		if (code.failed || (word & form->mask) != form->value)
			continue;
		instruction.flow = form->flow;
		instruction.target = (((word >> form->shift & (2 * sign - 1)) ^ sign) - sign) * 4;
	}
	instruction.calls = word >> 26 == 0x25;
	if (instruction.flow == FLOW_INDIRECT_JUMP)
		instruction.jumps_by = 1U << (word >> 5 & 31);
	if (word >> 24 == 0x8b) /* add, of two registers */
		instruction.adds_to = 1U << (word & 31);
	return instruction;
}

/* That is an adrp, and then an add, a load or a store that is based on its register. */
uint64_t flow_variable(struct reader code, uint64_t address)
{
	uint32_t first = reader_u32(&code), second = reader_u32(&code);
	int64_t pages = (first >> 3 & 0x1ffffc) | (first >> 29 & 3), sign = 1 << 20;
	uint64_t page = (address & ~UINT64_C(0xfff)) + ((pages ^ sign) - sign) * 0x1000;
	uint64_t offset;

	/* A C compiler may schedule another instruction between the two. */
	if ((second >> 5 & 31) != (first & 31) && (second & 31) != (first & 31))
		second = reader_u32(&code);
	offset = second >> 10 & 0xfff;
	if ((first & 0x9f000000) != 0x90000000 || (second >> 5 & 31) != (first & 31))
		return 0;
	if (second >> 22 == 0x244)
		return page + offset;
	return (second & 0x3f000000) == 0x39000000 ? page + (offset << (second >> 30)) : 0;
}

size_t flow_next_transfer(struct reader code, size_t from)
{
	(void)code;
	return (from + 3) / 4 * 4;
}

#endif
