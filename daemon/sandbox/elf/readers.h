/* SPDX-License-Identifier: Apache-2.0 */
/* The readers that each add one kind of information to a file's tables. Sandbox only. */
#pragma once

#include "binary/pclntab.h"
#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

/* Adds the symbols of @elf, its MiniDebugInfo and @debug. Sets @error if a table was left out. */
void elf_symbols_read(Elf *elf, Elf *debug, struct tables_builder *builder, struct error *error);

/* Visits those of the same symbols that are typed as functions. A symbol may come twice. */
typedef void function_visitor(void *context, const char *name, const GElf_Sym *symbol);
void elf_symbols_each_function(Elf *elf, Elf *debug, function_visitor *visit, void *context);

/* Adds the kernel's symbols. @fd may be -1. The kernel hides addresses by who opened the file. */
int kallsyms_read(int fd, struct tables_builder *builder, struct error *error);

/*
 * Adds Go's pclntab, and opens it as @table. Returns false if there is none; or, with @error set,
 * if it is not certain which code the table describes.
 */
bool go_module_read(Elf *elf, struct tables_builder *builder, struct pclntab *table,
		    struct error *error);

/* Fills in the allocator_info and, for an allocator that can be probed, PART_PROBES. */
void allocator_find_probes(Elf *elf, struct tables_builder *builder);

/* Code that an unwind table covers. */
struct covered_range {
	uint64_t start, end;
	bool is_blank; /* its FDE has no instructions, as when assembly has only .cfi_startproc */
};

typedef VEC(struct covered_range) covered_list;

/* Fills in PART_DERIVED_RULES for the x86 code outside @covered, which it extends and sorts. */
void derive_rules(Elf *elf, covered_list *covered, struct tables_builder *builder);
