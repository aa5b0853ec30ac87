/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How to get from a frame to its caller. An address's rule is worked out when a sample first
 * needs it, and kept in a small cache of fixed size. Drain thread.
 */
#pragma once

#include "binary/image.h"
#include "unwind/arch.h"

enum rule_kind {
	RULE_NONE, /* the file has no table for this address */
	RULE_ROOT,
	RULE_OFFSETS,
	RULE_FRAME_POINTER,
	RULE_SIGNAL, /* every register is at SIGNAL_REGISTERS_AT */
	RULE_GENERAL, /* needs rules_frame() */
};

struct rule {
	uint64_t address;
	uint32_t image;
	uint8_t kind;
	uint8_t cfa_register;
	bool framed; /* the frame pointer is known to be this function's own */
	bool interrupted_caller; /* the return address is of an instruction that has not run */
	int32_t cfa_offset;
	int16_t saved[SAVED_COUNT]; /* from the CFA; 0 for a register that keeps its value */
};

struct rules;

struct rules *rules_new(void);

/* The result lasts until the next call. */
const struct rule *rules_find(struct rules *rules, const struct image *image, uint64_t address);

/* libdw's full account of the frame, which the caller frees; or NULL. */
Dwarf_Frame *rules_frame(const struct image *image, uint64_t address);
