/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of lang/v8/ and sandbox/lang/v8.c share. Threads are as in jit.h. */
#pragma once

#include "lang/jit/jit.h"

#define V8_COPIES_MAX 16
#define V8_CLOSURES 127

/* From the file's post-mortem metadata, or from its version where the metadata has gaps. */
struct v8_offsets {
	int32_t version; /* 1204 for 12.4 */
	int32_t map_type, first_nonstring;
	int32_t type_function, type_shared, type_script, type_debug_info, type_scope;
	int32_t type_bytecode, type_interpreter_data, type_code, type_stream;
	int32_t function_shared, shared_name, shared_script, shared_flags;
	int32_t script_source, script_name, script_line_ends, scope_first_local;
	int32_t bytecode_data, bytecode_positions;
	int32_t code_data, code_positions, code_start, code_size, code_flags, kind_baseline;
	int32_t data_literals, data_shared, data_wrapped_shared, data_inlined;
	int32_t frame_wasm, kind_regexp;
	uint64_t bytecode_sizes, bytecode_count; /* an address in the file, or 0 */
	struct address_range builtins; /* by their addresses in the file */
};

/* What a closure's address led to in one snapshot. */
struct v8_closure {
	uint64_t address, snapshot;
	const struct v8_function *function;
};

struct v8 {
	struct v8_offsets at;
	uint64_t holder_map; /* the Map of objects that hold instructions, or 0 until seen */
	const struct method *regexp, *wasm, *stub;
	uint64_t copies[V8_COPIES_MAX]; /* how far above the builtins each known copy lies */
	size_t copy_count;
	struct v8_closure closures[V8_CLOSURES];
};

enum v8_table {
	V8_FUNCTIONS,
	V8_SCRIPTS,
	V8_BYTECODES,
	V8_POSITIONS,
	V8_SITES,
	V8_FINGERPRINTS,
};

/* Distinguishes a function from earlier ones at the same address. A GC does not change it. */
struct v8_identity {
	uint64_t shared;
	uint32_t literal, script;
};

struct v8_function {
	struct v8_identity identity;
	struct validity validity;
	const struct method *method;
	const struct v8_script *script; /* NULL for a builtin */
	uint64_t script_seen_at; /* when its script was first read, or 0 */
};

static inline const struct v8_offsets *v8_at(const struct jit *jit)
{
	return &((const struct v8 *)jit->state)->at;
}

/* @object is a tagged pointer, and so is 1 more than its address. */
static inline uint64_t v8_field(struct jit *jit, uint64_t object, int64_t offset)
{
	return jit_word(jit, object - 1 + offset);
}

static inline uint64_t v8_element(struct jit *jit, uint64_t array, int64_t index)
{
	return v8_field(jit, array, (2 + index) * WORD_SIZE);
}

static inline int32_t v8_small(uint64_t tagged)
{
	return (int32_t)(tagged >> 32);
}

/* The instance type of @object, or -1 if it is not a heap object. */
int32_t v8_type(struct jit *jit, uint64_t object);

/* Returns zeros if @shared is not a SharedFunctionInfo now. */
struct v8_identity v8_identify(struct jit *jit, uint64_t shared);

/* Returns NULL if the function is gone and was never cached. */
const struct v8_function *v8_function(struct jit *jit, struct v8_identity identity);

/* The frame at @position in the script; at the start if that is negative. Accepts NULL. */
struct jit_frame v8_frame(const struct v8_function *function, int64_t position);

enum v8_tier {
	V8_NO_CODE,
	V8_STUB, /* a wrapper, or a function's own copy of the interpreter's entry */
	V8_REGEXP,
	V8_BASELINE,
	V8_OPTIMIZED,
};

/* An address in the heap's code. */
struct v8_site {
	uint64_t key;
	struct validity validity;
	enum v8_tier tier;
	uint64_t holder, data; /* for baseline code, @data is the bytecode */
	const struct v8_function *function; /* if optimized */
	int64_t position; /* in baseline code's script */
	size_t depth;
	struct jit_frame jit_frames[];
};

extern const struct v8_site v8_no_site;

const struct v8_site *v8_site(struct jit *jit, uint64_t pc, bool exact) NEVER_NULL;

/* The address in the runtime's file, if @pc is in a known copy of the builtins; or else @pc. */
uint64_t v8_original(struct jit *jit, uint64_t pc);

/* Searches for a copy of the builtins around @pc, and remembers it. */
void v8_seek_copy(struct jit *jit, uint64_t pc);

/* The offset in its script of a bytecode, or -1. */
int64_t v8_position(struct jit *jit, uint64_t bytecode, int64_t offset);
