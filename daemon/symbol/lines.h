/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Demangles names, and finds source lines and inlined calls. Sandbox only.
 *
 * The question is a run of entries, by ascending address: a u64 address and its symbol's name,
 * which may be empty. The answer has, for each, a u32 count of lines, and then the lines, the
 * innermost first: a u32 line, a u32 first line of the function, and three strings (name, system
 * name, source file). Strings end in NUL.
 */
#pragma once

#include "binary/elf_file.h"

/* @elf may be NULL, or have no DWARF. */
int lines_answer(Elf *elf, int question, int answer, struct error *error);
