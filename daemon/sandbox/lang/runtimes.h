/* SPDX-License-Identifier: Apache-2.0 */
/* Asks each language whether a file holds its runtime. See lang/runtime.h. */
#pragma once

#include "lang/runtime.h"
#include "sandbox/lang/walker_program.h"

/* Each adds to the walker or sets the offsets, and does nothing for a file that it does not know.
 */
#define DECLARE_DESCRIBE(name) void name##_describe(struct walker_program *steps);
RUNTIMES(DECLARE_DESCRIBE)

/* Fills in @builder's walker, its offsets and its runtime_info. */
void runtimes_describe(Elf *elf, struct tables_builder *builder);
