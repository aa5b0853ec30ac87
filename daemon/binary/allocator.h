/* SPDX-License-Identifier: Apache-2.0 */
/* Finds where an allocator takes its probes. Sandbox only. */
#pragma once

#include <libelf.h>

#include "binary/draft.h"

/* If @draft's symbols define malloc and free, fills in its PART_PROBES or its allocator_unclear. */
void allocator_find_probes(Elf *elf, struct draft *draft);
