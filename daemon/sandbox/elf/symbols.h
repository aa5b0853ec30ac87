/* SPDX-License-Identifier: Apache-2.0 */
/* The function names that an ELF file holds or implies. Sandbox only. */
#pragma once

#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

/*
 * From symbol tables: the file's own, its MiniDebugInfo's, and those of @debug if there is one.
 * @error is set if one had to be left out.
 */
void elf_symbols_read(Elf *elf, Elf *debug, struct tables_builder *builder, struct error *error);
