/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the pclntab, Go's table of functions, in 64-bit programs from Go 1.2 on. Any thread. */
#pragma once

#include "base/reader.h"

struct pclntab {
	unsigned int version; /* the Go minor version that introduced this format; 0 for no table */
	unsigned int quantum;
	uint64_t count, text;
	struct reader names, units, files, values, index, functions;

	/* The caller sets these, since the pclntab does not have them. */
	struct reader funcdata;
	uint8_t wrapper_id; /* or 0 */
};

struct go_function {
	uint64_t start, end;
	const char *name;
	uint32_t frame_sizes; /* an offset into the values */
	uint8_t id; /* 0 for an ordinary function */
	bool is_top; /* it is the outermost frame of a stack */
	bool switches_stack; /* it writes SP, so its frame size does not lead to its caller */

	/* From Go 1.18. The first three are offsets into the values. */
	uint32_t files, lines, inlined;
	uint32_t inline_tree; /* an offset into the funcdata, or GO_NO_FUNCDATA */
	uint32_t unit;
	int32_t start_line; /* 0 before Go 1.20 */
};

#define GO_NO_FUNCDATA UINT32_MAX

struct go_line {
	const char *name, *file;
	int32_t line, start_line;
};

/* Returns whether @bytes start with a pclntab. @text, unless 0, overrides its base address. */
bool pclntab_open(struct pclntab *table, struct reader bytes, uint64_t text);

bool pclntab_find(const struct pclntab *table, uint64_t address, struct go_function *function);

/* The function with that @number, which is below the table's count. */
void pclntab_function(const struct pclntab *table, uint64_t number, struct go_function *function);

/* How far the function has lowered the stack pointer at @address, or -1. */
int32_t pclntab_frame_size(const struct pclntab *table, const struct go_function *function,
			   uint64_t address);

/*
 * Fills in the function and the inlined calls at @address, innermost first, and returns how many
 * there are. Returns 0 if that is over @most, or if the table lacks them or is corrupt.
 */
size_t pclntab_lines(const struct pclntab *table, uint64_t address, struct go_line *lines,
		     size_t most);

/* If @address is in an inlined call, returns an address of its caller at that call; or else 0. */
uint64_t pclntab_call_site(const struct pclntab *table, uint64_t address);

/* Whether @address is in a compiler-generated wrapper, and not in a call inlined into it. */
bool pclntab_is_wrapper(const struct pclntab *table, const struct go_function *function,
			uint64_t address);

/* The first address of @function that is in an inlined call, or 0. */
uint64_t pclntab_first_inlined(const struct pclntab *table, const struct go_function *function);
