/* SPDX-License-Identifier: Apache-2.0 */
/* A file's variables: its symbols and relocations. Sandbox only. */
#pragma once

#include <gelf.h>

#include "sandbox/elf/tables_builder.h"

/* The section @name, or NULL. */
Elf_Data *linkage_table(Elf *elf, const char *name, GElf_Shdr *header);

/* Calls @visit for each variable that the file defines, until it returns true. */
typedef bool linkage_visitor(void *context, const char *name, const GElf_Sym *symbol);
bool linkage_each(Elf *elf, linkage_visitor *visit, void *context);

/* Finds a variable that the file defines. @symbol may be NULL. */
bool linkage_symbol(Elf *elf, const char *name, GElf_Sym *symbol);

/* These return its address, or 0. */
uint64_t linkage_variable(Elf *elf, const char *name);
uint64_t linkage_function(const struct tables_builder *builder, const char *name);

typedef VEC(GElf_Rela) relocation_list;

relocation_list linkage_relocations(Elf *elf);

bool linkage_segment(Elf *elf, uint32_t type, GElf_Phdr *segment);
