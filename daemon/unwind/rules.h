/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Unwind rules, which lead from a frame to its caller. An address's rule is computed when a sample
 * first needs it, and is kept in a cache of bounded size. Drain thread.
 */
#pragma once

#include "binary/file_tables.h"
#include "model/arch.h"

#define CACHE_LINE 64

enum rule_kind {
	RULE_NONE, /* the file has no table for this address */
	RULE_ROOT,
	RULE_OFFSETS,
	RULE_FRAME_POINTER,
	RULE_SLOT, /* as RULE_OFFSETS, but the CFA counts from the word at @slot */

	/* Go's stack switches. Their offsets apply until the switch has happened. */
	RULE_GO_SYSTEMSTACK,
	RULE_GO_ASMCGOCALL,
	RULE_GO_MORESTACK,
	RULE_GO_CGOCALLBACK,

	RULE_SIGNAL, /* every register is in a ucontext */
	RULE_GENERAL, /* needs rules_frame() */
};

/* Rules are compared as bytes, so a new one starts as all zeros. */
struct rule {
	uint8_t kind;
	uint8_t cfa_register;
	bool framed : 1; /* the frame pointer is known to be this function's own */
	bool interrupted_caller : 1; /* the return address is of an instruction that has not run */
	bool drops_goroutine : 1; /* its callees no longer run for the goroutine */
	bool runs_callback : 1; /* it runs a callback from C on a goroutine's stack */
	bool is_wrapper : 1; /* as a caller it is left out, as in Go's own profiles */
	int32_t cfa_offset;
	int16_t saved[SAVED_COUNT]; /* from the CFA; 0 for a register that keeps its value */
	int32_t slot; /* from the stack pointer */
};

struct rules;

struct rules *rules_new(void);
void rules_free(struct rules *rules);

/* The result lasts until the next call. @time is that of the sample. */
const struct rule *rules_find(struct rules *rules, const struct file_tables *tables,
			      uint64_t address, uint64_t time);

/* Returns libdw's complete rule for @address, which the caller frees; or NULL. */
Dwarf_Frame *rules_frame(const struct file_tables *tables, uint64_t address);

/* Turns the limit on this thread's allocations on or off. See libdw_limit.c. */
void libdw_limit_set(bool on);
