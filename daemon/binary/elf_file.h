/* SPDX-License-Identifier: Apache-2.0 */
/* ELF files, through libelf. A target's are read only in a sandbox. NULL has no sections. */
#pragma once

#include <gelf.h>

#include "base/reader.h"
#include "helper/protocol.h"

Elf *elf_file_open(int fd, struct error *error);

/* Our own, which is also that of every 64-bit process. */
Elf *elf_file_vdso(struct error *error);

void elf_file_identify(Elf *elf, struct identity *identity);

/* Opens the first of @fds that is a debug file for @identity, or returns NULL. */
Elf *elf_file_choose(const int *fds, size_t count, const struct identity *identity);

/* "" if it has none. */
const char *elf_file_section_name(Elf *elf, const GElf_Shdr *header);

/* Returns NULL for one that has no contents in this file. */
Elf_Scn *elf_file_section(Elf *elf, const char *name);

/* A section's bytes, decompressed, and its address. Empty if it is absent or corrupt. */
struct reader elf_file_contents(Elf_Scn *section, uint64_t *address);

/* The file's bytes from @address to the end of its segment. */
struct reader elf_file_at(Elf *elf, uint64_t address);
