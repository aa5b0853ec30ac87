/* SPDX-License-Identifier: Apache-2.0 */
/* Follows what each x86 instruction does to its function's stack frame. Any thread. */
#pragma once

#include "binary/instruction.h"
#include "model/tables_format.h"

#define DEPTH_UNKNOWN INT32_MIN
#define NO_REGISTER UINT8_MAX

/* It has no padding, so that two can be compared as bytes. */
struct stack_frame {
	int32_t depth; /* the CFA less the stack pointer; unknown once that has been aligned */
	int32_t base_offset; /* the CFA less the base, which is a copy of the stack pointer */
	int32_t slot; /* where the base has been stored, from the stack pointer */
	int16_t saved[SAVED_COUNT];
	uint8_t base; /* a register, by DWARF number; or NO_REGISTER */
	bool base_is_stored;
	bool made_system_call;
	bool is_root; /* it is the new thread's side of clone() */
	uint16_t word; /* 8, or 4 for i386 */
};

enum stack_effect {
	EFFECT_NONE, /* it goes on to the next, and leaves any frame alone */
	EFFECT_OTHER,
	EFFECT_PADDING,
	EFFECT_GROWTH, /* a push, or a subtraction from the stack pointer */
	EFFECT_CALL,
	EFFECT_DIRECT_CALL, /* of the instruction's target */
	EFFECT_ADDRESS, /* it takes the address that is its target */
	EFFECT_LOST, /* the CFA can no longer be found */
};

/* As at a function's first instruction. */
struct stack_frame stack_frame_at_entry(bool is_32bit);

/*
 * Decodes the instruction that @code starts with, and changes @frame by it. One that is not known
 * has a size of 1.
 */
enum stack_effect stack_frame_execute(struct stack_frame *frame, struct reader code,
				      struct instruction *instruction);

/* Its address is left as 0. */
struct derived_rule stack_frame_rule(const struct stack_frame *frame);
