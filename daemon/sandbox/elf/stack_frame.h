/* SPDX-License-Identifier: Apache-2.0 */
/* Emulates what each x86 instruction does to its function's stack frame. Sandbox only. */
#pragma once

#include "binary/instruction.h"
#include "model/tables_format.h"

#define DEPTH_UNKNOWN INT32_MIN
#define NO_REGISTER UINT8_MAX

/* This struct has no padding, so that two frames can be compared as bytes. */
struct stack_frame {
	int32_t depth; /* the CFA minus the stack pointer; unknown after an alignment */
	int32_t base_offset; /* the CFA minus the base, which is a copy of the stack pointer */
	int32_t slot; /* where the base has been stored, from the stack pointer */
	int16_t saved[SAVED_COUNT];
	uint8_t base; /* a register, by DWARF number; or NO_REGISTER */
	bool base_is_stored;
	bool made_system_call;
	bool is_root; /* this is the new thread's side of clone() */
	uint16_t word; /* 8, or 4 for i386 */
};

enum stack_effect {
	EFFECT_NONE, /* the instruction falls through, and leaves the frame alone */
	EFFECT_OTHER,
	EFFECT_PADDING,
	EFFECT_GROWTH, /* a push, or a subtraction from the stack pointer */
	EFFECT_CALL,
	EFFECT_DIRECT_CALL, /* of the instruction's target */
	EFFECT_ADDRESS, /* the instruction takes the address of its target */
	EFFECT_LOST, /* the CFA can no longer be found */
};

/* The frame at a function's first instruction. */
struct stack_frame stack_frame_at_entry(bool is_32bit);

/* Decodes the first instruction of @code, and applies it to @frame. An unknown one has size 1. */
enum stack_effect stack_frame_execute(struct stack_frame *frame, struct reader code,
				      struct instruction *instruction);

/* The unwind rule for @frame, with an address of 0. */
struct derived_rule stack_frame_rule(const struct stack_frame *frame);
