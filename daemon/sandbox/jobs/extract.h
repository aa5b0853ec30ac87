/* SPDX-License-Identifier: Apache-2.0 */
/* Takes from an ELF file what its image needs. Sandbox only. */
#pragma once

#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

/* @debug may be NULL. A file that is only partly corrupt succeeds, and leaves a warning. */
int extract(Elf *elf, Elf *debug, struct tables_builder *builder, struct error *error);
