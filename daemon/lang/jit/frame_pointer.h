/* SPDX-License-Identifier: Apache-2.0 */
/* Crosses code of which only the names and the starts are known. The JIT worker thread. */
#pragma once

#include "lang/jit/jit.h"

struct code_found {
	struct jit_frame frame;
	uint64_t start; /* or 0 */
};

typedef struct code_found code_finder(struct jit *jit, const struct unwind_request *request,
				      uint64_t pc);

/* By frame pointers, but where a function's prologue shows that it has set none. */
enum walk_end frame_pointer_unwind(struct jit *jit, struct unwind_request *request,
				   code_finder *find);
