/* SPDX-License-Identifier: Apache-2.0 */
/* Where this architecture's instructions end, and where control goes from each. Any thread. */
#pragma once

#include "base/reader.h"

enum flow {
	FLOW_UNKNOWN, /* no instruction that we know */
	FLOW_ON,
	FLOW_LANDING, /* marks or signs an entry, and leaves the arguments and the stack alone */
	FLOW_BRANCH, /* on, or to the target */
	FLOW_JUMP,
	FLOW_INDIRECT_JUMP,
	FLOW_RETURN,
	FLOW_TRAP,
};

struct instruction {
	enum flow flow;
	size_t size;
	int64_t target; /* from the instruction's start */
	bool calls; /* it is ON once the function at the target has returned */

	/* These tell a switch from a tail call. Registers are bit masks. */
	enum operand {
		OPERAND_OTHER,
		OPERAND_SLOT, /* an indirect jump or call reads the word at the target */
		OPERAND_TABLE, /* it indexes an array, of which the target is the absolute address
				*/
	} operand;
	uint32_t jumps_by, adds_to;
};

struct instruction flow_decode(struct reader code);

/* The first offset from @from where a call or a far jump could begin. It decodes nothing. */
size_t flow_next_transfer(struct reader code, size_t from);
