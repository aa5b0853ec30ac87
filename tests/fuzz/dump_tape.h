/* SPDX-License-Identifier: Apache-2.0 */
/* As tape.h, for one dump: this header, the file's PART_DUMP, and then the result of each read. */
#pragma once

#include "lang/dump.h"

struct dump_tape {
	uint32_t language, size, pid;
};

/* Every type is wanted, and all totals count. */
static inline void dump_tape_prepare(struct dump *dump, uint32_t language)
{
	dump->ops = runtime_row(language)->dump;
	dump->wanted = dump->ops->types;
	dump->is_from_start = true;
}
