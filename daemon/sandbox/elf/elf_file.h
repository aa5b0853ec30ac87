/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads ELF files through libelf. A NULL Elf has no sections. A target's files are read only in a
 * sandbox; `pyroprof symbolize` also calls this directly, on the files that its user names.
 */
#pragma once

#include <gelf.h>

#include "base/reader.h"
#include "base/vec.h"
#include "model/helper_protocol.h"

Elf *elf_file_open(int fd, struct error *error);

/* The same for a debug file, which may be compressed as a whole by gzip, bzip2, xz or zstd. */
Elf *elf_file_unpack(int fd, struct error *error);

/* Lets elf_file_page_out() act on @elf, which must then never be changed or closed. */
void elf_file_allow_page_out(Elf *elf, int fd);

/* Drops large files' pages from our resident set, so that those of each step do not add up. */
void elf_file_page_out(void);

/* Opens our own vDSO, which is also that of every 64-bit process. */
Elf *elf_file_vdso(struct error *error);

void elf_file_identify(Elf *elf, struct debug_id *debug_id);

/* Whether @elf has symbols or DWARF, and the build id (or else the CRC) that is @wanted. */
bool elf_file_is_debug_file(Elf *elf, const struct debug_id *wanted);

/* Whether every section lies inside the file. If so, *@named counts those that have a name. */
bool elf_file_sections_fit(Elf *elf, size_t *named);

/* Returns "" for a section that has no name. */
const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header);

/* Returns NULL if the section has no contents in this file. .debug_x also finds .zdebug_x. */
Elf_Scn *elf_file_section(Elf *elf, const char *name);

/* The next section called @name after @section, or the first if @section is NULL. */
Elf_Scn *elf_file_next_section(Elf *elf, Elf_Scn *section, const char *name);

/* Decompresses @section, which may be NULL, and never frees it. Returns NULL, or why it failed. */
const char *elf_file_inflate(Elf *elf, Elf_Scn *section);

/* Begins to inflate @section. Returns NULL unless it has SHF_COMPRESSED, and zlib's format. */
struct inflater *elf_file_inflater(Elf *elf, Elf_Scn *section);

/* A section's bytes and its address. It inflates only zlib. Empty if it is absent or corrupt. */
struct reader elf_file_contents(Elf_Scn *section, uint64_t *address);

/* The file's bytes from @address to the end of its segment. */
struct reader elf_file_at(Elf *elf, uint64_t address);

/* The data of the section @name, or NULL. Also gives the section's header. */
Elf_Data *elf_file_table(Elf *elf, const char *name, GElf_Shdr *header);

/* Calls @visit for each defined symbol that is not an STT_FUNC, until @visit returns true. */
typedef bool symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);
bool elf_file_each_symbol(Elf *elf, symbol_visitor *visit, void *context);

/* Finds such a symbol by name. @symbol may be NULL. elf_file_variable() gives its address or 0. */
bool elf_file_symbol(Elf *elf, const char *name, GElf_Sym *symbol);
uint64_t elf_file_variable(Elf *elf, const char *name);

typedef VEC(GElf_Rela) relocation_list;

relocation_list elf_file_relocations(Elf *elf);
bool elf_file_segment(Elf *elf, uint32_t type, GElf_Phdr *segment);
