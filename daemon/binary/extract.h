/* SPDX-License-Identifier: Apache-2.0 */
/* Takes from an ELF file what its image needs. Sandbox only. */
#pragma once

#include "binary/draft.h"
#include "binary/elf_file.h"

/* @debug may be NULL. A file that is only partly corrupt succeeds, and leaves a warning. */
int extract(Elf *elf, Elf *debug, struct draft *draft, struct error *error);
