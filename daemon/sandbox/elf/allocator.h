/* SPDX-License-Identifier: Apache-2.0 */
/* Finds where an allocator takes its probes. Sandbox only. */
#pragma once

#include <libelf.h>

#include "sandbox/elf/tables_builder.h"

/* Fills in @builder's allocator_info and, for an allocator that has no problem, its PART_PROBES. */
void allocator_find_probes(Elf *elf, struct tables_builder *builder);
