/* SPDX-License-Identifier: Apache-2.0 */
/* Decodes the length and the control flow of this architecture's instructions. Any thread. */
#pragma once

#include "base/reader.h"

enum flow {
	FLOW_UNKNOWN, /* not an instruction that we know */
	FLOW_ON,
	FLOW_LANDING, /* marks or signs an entry, and leaves the arguments and the stack alone */
	FLOW_BRANCH, /* falls through, or goes to the target */
	FLOW_JUMP,
	FLOW_INDIRECT_JUMP,
	FLOW_RETURN,
	FLOW_TRAP,
};

struct instruction {
	enum flow flow;
	size_t size;
	int64_t target; /* from the instruction's start */
	bool calls; /* a call of the target; its flow is FLOW_ON */

	/* These distinguish a jump table from a tail call. Registers are bit masks. */
	enum operand {
		OPERAND_OTHER,
		OPERAND_SLOT, /* an indirect jump or call reads the word at the target */
		OPERAND_TABLE, /* it indexes an array, whose absolute address is the target */
	} operand;
	uint32_t jumps_by, adds_to;
};

struct instruction flow_decode(struct reader code);

/* The address of the variable that the start of @code, at @address, refers to; or 0. */
uint64_t flow_variable(struct reader code, uint64_t address);

/* The first offset from @from at which a call or a long jump could begin, without decoding. */
size_t flow_next_transfer(struct reader code, size_t from);
