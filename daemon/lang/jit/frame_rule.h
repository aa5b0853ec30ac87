/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds where a frame ends in code that has no unwind table, by following its instructions to a
 * return. It supports only x86-64. JIT worker thread.
 */
#pragma once

#include "lang/jit/jit.h"

enum frame_base {
	BASE_UNKNOWN,
	BASE_SP,
	BASE_FP,
};

/* An address, relative to a register's value at the instruction that the rule is for. */
struct frame_address {
	enum frame_base base;
	int32_t offset;
};

struct frame_rule {
	struct frame_address end; /* just above the return address */
	struct frame_address saved_fp; /* unknown if the register still has the caller's value */
};

struct followed_code {
	struct address_range range;

	/* Optional. The frame's size at @return_address, or 0 if the JIT has not recorded it. */
	uint64_t (*size_at)(struct jit *jit, const void *context, uint64_t return_address);
	const void *context;
};

/* The rule's end has BASE_UNKNOWN if no path from @pc leads to a return or a recorded call. */
struct frame_rule frame_rule_at(struct jit *jit, const struct followed_code *code, uint64_t pc);

/* The caller of the frame at @regs. Its pc is 0 if that lies outside the copied stack. */
struct frame_state frame_rule_apply(const struct frame_rule *rule,
				    const struct unwind_request *request, struct frame_state regs);

/* The target of the jump that ends the straight run of code at @pc, or 0. */
uint64_t frame_rule_next_jump(struct jit *jit, uint64_t pc);
