/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runtimes' functions, by the keys that walkers give them or by their names. Each is an edition of
 * its language, and a frame in it has its line for an offset. Drain thread.
 */
#pragma once

#include "binary/walker_output.h"
#include "lang/runtime.h"
#include "unwind/unwind.h"

/* A zeroed one is empty. */
struct functions {
	struct table by_key;
	VEC(struct runtime_function *) unknown; /* one for each language that has been met */
	size_t size;
	size_t scan_budget; /* bytes of line tables; when it is spent, frames have no line */
};

/* Takes the descriptions in any sample, in order: they are not repeated for a while. */
void functions_learn(struct functions *functions, const struct walker_result *walked);

/* For a @key that was not described, the frame is of a placeholder. */
struct frame functions_frame(struct functions *functions, const struct runtime *runtime,
			     uint64_t key, int32_t position);

struct frame functions_jit_frame(struct functions *functions, const struct method *method,
				 uint64_t line);
struct frame functions_unknown(struct functions *functions, const struct runtime *runtime);
bool frame_is_unknown_function(const struct frame *frame);
/* The runtime whose jit_ops named @frame, or NULL for any other frame. */
const struct runtime *frame_jit_runtime(const struct frame *frame);

/* Frees those that have been neither met nor touched for long. For UINT64_MAX, all. */
void functions_sweep(struct functions *functions, uint64_t now);
