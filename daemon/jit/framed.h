/* SPDX-License-Identifier: Apache-2.0 */
/* Crosses code of which only the names and the starts are known. The scout's thread. */
#pragma once

#include "jit/jit.h"

struct code_found {
	struct spot spot;
	uint64_t start; /* or 0 */
};

typedef struct code_found code_finder(struct jit *jit, const struct trip *trip, uint64_t pc);

/* By frame pointers, but where a function's prologue shows that it has set none. */
enum walk_end framed_cross(struct jit *jit, struct trip *trip, code_finder *find);
