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

#include "base/table.h"
#include "sandbox/elf/elf_file.h"

/* A parser opens no file. In place of an answer, it may write which ones it needs. */
enum lines_need {
	NEED_NOTHING,
	NEED_SHARED_FILE, /* of dwz: two strings, its id in hexadecimal and its name */
	NEED_SPLIT_UNITS, /* for each, a u64 id and two strings: its file, and where it was built */
};

struct split_file {
	uint64_t id;
	int fd; /* a file that holds the unit, or -1 */
	bool was_found; /* some file had the right name */
};

/* What a helper has found of those. */
struct dwarf_files {
	bool shared_sought, splits_sought;
	int shared_fd; /* or -1 */
	struct table splits; /* struct split_file, by id */
};

/* @elf may be NULL, or have no DWARF. On success, @error may say what had to be left out. */
int lines_answer(Elf *elf, const struct dwarf_files *files, int question, int answer,
		 enum lines_need *need, struct error *error);
