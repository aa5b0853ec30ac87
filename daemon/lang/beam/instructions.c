// SPDX-License-Identifier: Apache-2.0
/* Finds what Erlang's JIT code does to its stack pointer. */
#include "binary/instruction.h"
#include "lang/beam/beam.h"

#ifdef __x86_64__

static int32_t size_after(struct reader code, int32_t size)
{
	uint32_t start = reader_uint(&code, 3);
	bool is_short = (start & 0xffff) == 0x8348;
	int32_t bytes = is_short ? (int8_t)reader_uint(&code, 1) : (int32_t)reader_u32(&code);

	if (!is_short && (start & 0xffff) != 0x8148)
		return size;
	if (start >> 16 == 0xec) /* sub rsp */
		return size + (int16_t)bytes;
	return start >> 16 == 0xc4 ? MAX(size - (int16_t)bytes, 0) : size; /* add rsp */
}

static enum beam_stack_source source_in(struct reader code)
{
	uint32_t start = reader_uint(&code, 3);

	if (start == 0xec8948 || start == 0xe58b48) /* mov rsp, rbp */
		return BEAM_STACK_IN_REGISTER;
	return start == 0x658b49 ? BEAM_STACK_IN_PROCESS
				 : BEAM_STACK_UNKNOWN; /* mov rsp, [r13+N] */
}

#else

static int32_t size_after(struct reader code, int32_t size)
{
	uint32_t instruction = reader_u32(&code);
	int32_t bytes = instruction >> 10 & 0xfff;

	if (instruction == 0xf81f8e9e) /* str x30, [x20, #-8]! */
		return 0;
	if ((instruction & 0xffe00fff) == 0xf840069e) /* ldr x30, [x20], #N */
		return BEAM_IN_LINK_REGISTER;
	if ((instruction & 0xffc003ff) == 0xd1000294) /* sub x20, x20, #N */
		return size + bytes;
	return (instruction & 0xffc003ff) == 0x91000294 ? MAX(size - bytes, 0) : size; /* add */
}

static enum beam_stack_source source_in(struct reader code)
{
	uint32_t instruction = reader_u32(&code);

	/* ldr x20, [x21, #N], or ldp x23, x20, [x21, #N] */
	return (instruction & 0xffc003ff) == 0xf94002b4 || (instruction & 0xffc07fff) == 0xa94052b7
		       ? BEAM_STACK_IN_PROCESS
		       : BEAM_STACK_UNKNOWN;
}

#endif

static bool falls_through(enum flow flow)
{
	return flow == FLOW_ON || flow == FLOW_LANDING || flow == FLOW_BRANCH;
}

/* Code that only a table or an exception leads to counts from 0, which is never too much. */
int32_t beam_frame_size(struct reader code)
{
	int32_t size = HAS_LINK_REGISTER ? BEAM_IN_LINK_REGISTER : 0;
	int32_t *at_targets = xzalloc((code.left + 1) * sizeof(*at_targets)); /* each plus 1 */
	struct instruction instruction;

	for (size_t i = 0; i < code.left; i += instruction.size) {
		instruction = flow_decode(reader_from(code, i));
		if (instruction.flow == FLOW_UNKNOWN || instruction.size > code.left - i) {
			size = 0;
			break;
		}
		size = size_after(reader_from(code, i), size);
		if ((instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP) &&
		    instruction.target > 0 && i + instruction.target <= code.left)
			at_targets[i + instruction.target] = size + 1;
		if (at_targets[i + instruction.size])
			size = at_targets[i + instruction.size] - 1;
		else if (!falls_through(instruction.flow))
			size = 0;
	}
	free(at_targets);
	return size;
}

enum beam_stack_source beam_stack_source(struct reader code, bool may_branch)
{
	while (!source_in(code)) {
		struct instruction instruction = flow_decode(code);
		bool jumps_on = instruction.flow == FLOW_JUMP && instruction.target > 0;

		if (instruction.flow != FLOW_ON &&
		    !(may_branch && (jumps_on || falls_through(instruction.flow))))
			break;
		if (!reader_take(&code, jumps_on ? (size_t)instruction.target : instruction.size))
			break;
	}
	return source_in(code);
}
