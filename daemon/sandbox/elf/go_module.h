/* SPDX-License-Identifier: Apache-2.0 */
/* Finds Go's table in a file, and through runtime.moduledata, what it refers to. Sandbox only. */
#pragma once

#include "binary/pclntab.h"
#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

/*
 * Adds the table to @builder and opens it as @table. Returns false if there is none; or, with
 * @error set, if it is not certain which code the table describes.
 */
bool go_module_read(Elf *elf, struct tables_builder *builder, struct pclntab *table,
		    struct error *error);
