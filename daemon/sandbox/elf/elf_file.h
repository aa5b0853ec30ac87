/* SPDX-License-Identifier: Apache-2.0 */
/* ELF files, through libelf. A target's are read only in a sandbox. NULL has no sections. */
#pragma once

#include <gelf.h>

#include "base/reader.h"
#include "model/helper_protocol.h"

Elf *elf_file_open(int fd, struct error *error);

/* The same for a debug file, which may be compressed as a whole by gzip, bzip2, xz or zstd. */
Elf *elf_file_unpack(int fd, struct error *error);

/* Our own, which is also that of every 64-bit process. */
Elf *elf_file_vdso(struct error *error);

void elf_file_identify(Elf *elf, struct debug_id *debug_id);

/* Opens the first of @fds that is a debug file for @debug_id, or returns NULL. */
Elf *elf_file_choose(const int *fds, size_t count, const struct debug_id *debug_id);

/* "" if it has none. */
const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header);

/* Returns NULL for one that has no contents in this file. .debug_x also finds .zdebug_x. */
Elf_Scn *elf_file_section(Elf *elf, const char *name);

/* The next of that name after @section, or the first if that is NULL. */
Elf_Scn *elf_file_next_section(Elf *elf, Elf_Scn *section, const char *name);

/*
 * Undoes any compression of @section, which may be NULL, for as long as the process lasts. Returns
 * NULL, or why it cannot. Sandbox only.
 */
const char *elf_file_inflate(Elf *elf, Elf_Scn *section);

/* A section's bytes and its address. It inflates only zlib. Empty if it is absent or corrupt. */
struct reader elf_file_contents(Elf_Scn *section, uint64_t *address);

/* The file's bytes from @address to the end of its segment. */
struct reader elf_file_at(Elf *elf, uint64_t address);
