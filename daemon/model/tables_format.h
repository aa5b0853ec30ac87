/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The format of extracted tables: what unwinding and symbolizing need of a file, copied so that the
 * file can be closed. A sandbox writes them, and any thread reads them. They form a small ELF file,
 * because libdw reads unwind tables from nothing else. The symbols follow that file, and their
 * names follow them. Tables are never kept between runs.
 */
#pragma once

#include "model/helper_protocol.h"

#define MAX_SEGMENTS 16
#define EVALUATOR_PARTS 4

enum tables_part {
	PART_INFO, /* struct tables_info */
	PART_EH_FRAME_HDR,
	PART_EH_FRAME,
	PART_DEBUG_FRAME,
	PART_DERIVED_RULES, /* struct derived_rule, ascending */
	PART_PCLNTAB,
	PART_GO_FUNCDATA, /* Go's trees of inlined calls; absent if they were not found */
	PART_PROBES, /* struct pyroprof_probe, for an allocator */
	PART_WALKER, /* struct pyroprof_step, for a runtime */
	PART_OFFSETS, /* the offsets that a JIT runtime's reader needs, in its own format */
	PART_DUMP, /* likewise, for the runtime's dump_ops */
	PART_COUNT,
};

static const char *const part_names[PART_COUNT] = {
	".info",   ".eh_frame_hdr", ".eh_frame", ".debug_frame", ".derived", ".gopclntab",
	".gofunc", ".probes",	    ".walker",	 ".offsets",	 ".dump",
};

struct segment {
	uint64_t address, offset, size;
};

struct extent {
	uint64_t offset, size; /* in the file */
};

/* How to find the evaluator's native frame from JIT code that runs in that frame. */
enum jit_anchor {
	JIT_ANCHOR_NONE,
	JIT_ANCHOR_NEARBY, /* the code is in shared memory, and barely moves the stack pointer */
	JIT_ANCHOR_WALKER, /* the walker writes TAG_EVALUATOR_SP */
};

struct runtime_info {
	uint32_t language, version; /* of the runtime in the file, or zeros */
	uint32_t dump_language; /* of the runtime that wrote PART_DUMP, or 0 */
	struct extent evaluator[EVALUATOR_PARTS]; /* the interpreter loop, and its cold parts */
	uint32_t jit_anchor;
	/* An offset that stands for such code. It is inside a jump, so no real frame has it. */
	uint64_t jit_place;
	struct extent builtins; /* code with no unwind table, which the JIT reader unwinds */
	char problem[96];
	char library[48]; /* the name of a needed library that may hold the runtime instead */
};

struct allocator_info {
	uint32_t unseen, called; /* allocator_roleless_bit()s: defined but unprobed, and called */
	char problem[96]; /* why an allocator has no probes */
};

struct tables_info {
	struct debug_id debug_id;
	struct runtime_info runtime;
	uint64_t symbols_at, symbol_count; /* struct symbol, ascending and disjoint */
	uint64_t entry;
	uint64_t go_text; /* what the addresses in pclntab count from */
	uint8_t has_dwarf;
	uint8_t is_32bit;
	uint8_t go_wrapper_id;
	struct allocator_info allocator;
	uint32_t segment_count;
	struct segment segments[MAX_SEGMENTS]; /* those with code; or the kernel's core text */
};

enum derived_kind {
	DERIVED_NONE,
	DERIVED_REGISTER, /* the CFA is @cfa_register plus @cfa_offset */
	DERIVED_SLOT, /* the CFA is the word at the stack pointer plus @slot, plus @cfa_offset */
	DERIVED_ROOT,
	DERIVED_SIGNAL,
};

/* An unwind rule that was derived from instructions. It applies up to the next rule's address. */
struct derived_rule {
	uint64_t address;
	int32_t cfa_offset, slot;
	int16_t saved[SAVED_COUNT]; /* as in struct rule */
	uint8_t kind, cfa_register;
};

struct symbol {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* an offset into the names; 0 for a function known only by its extent */
};
