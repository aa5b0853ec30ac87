/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The table of interpreted and JIT functions. Each function poses as a file_version of its
 * language's pseudo-binary, and a frame in it has the source line as its offset. Drain thread.
 */
#pragma once

#include "binary/walker_output.h"
#include "lang/runtime.h"
#include "unwind/unwind.h"

/* A zeroed one is empty. */
struct functions {
	struct table by_key;
	VEC(struct runtime_function *) unknown; /* a placeholder for each language */
	size_t size;
	size_t scan_budget; /* bytes of line tables left to scan; after that, frames get no line */
};

/* Stores the functions in @walked. A walker repeats each one rarely, so pass every sample. */
void functions_learn(struct functions *functions, const struct walker_result *walked);

/* Returns the runtime's placeholder frame if no function with @key has been stored. */
struct frame functions_frame(struct functions *functions, const struct runtime *runtime,
			     uint64_t key, int32_t position);

/* Gives @callee any name that @caller's code has for it. Both are from functions_frame(). */
void functions_name_callee(struct functions *functions, struct frame *callee,
			   const struct frame *caller);

struct frame functions_jit_frame(struct functions *functions, const struct method *method,
				 uint64_t line);
struct frame functions_unknown(struct functions *functions, const struct runtime *runtime);
bool frame_is_unknown_function(const struct frame *frame);
/* The runtime whose jit_ops named @frame, or NULL for any other frame. */
const struct runtime *frame_jit_runtime(const struct frame *frame);

/* Frees the functions that were not used or marked lately, or all if @now is UINT64_MAX. */
void functions_sweep(struct functions *functions, uint64_t now);
