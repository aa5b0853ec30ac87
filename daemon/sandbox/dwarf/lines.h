/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Demangles names, and finds source lines and inlined calls. Sandbox only.
 *
 * A query is a list of entries, by ascending address: a u64 address and its symbol's name, which
 * may be empty. The answer has, for each entry, a u32 count of lines, and then the lines, innermost
 * first: a u32 line, a u32 first line of the function, and three strings (name, system name, source
 * file). Strings end in NUL.
 */
#pragma once

#include "base/table.h"
#include "sandbox/elf/elf_file.h"

/* The parser opens no file itself. In place of an answer, it may list the files that it needs. */
enum lines_need {
	NEED_NOTHING,
	NEED_SHARED_FILE, /* dwz's shared file. Two strings: its id in hexadecimal, and its name */
	NEED_SPLIT_UNITS, /* for each, a u64 id and two strings: its file and build directory */
};

struct split_file {
	uint64_t id;
	int fd; /* a file that holds the unit, or -1 */
	bool was_found; /* some file had the right name */
};

/* The files that a helper has found at the parser's request. */
struct dwarf_files {
	bool shared_sought, splits_sought;
	int shared_fd; /* or -1 */
	struct table splits; /* struct split_file, by id */
};

/* @elf may be NULL, or have no DWARF. On success, @error may say what had to be left out. */
int lines_answer(Elf *elf, const struct dwarf_files *files, int query_fd, int answer_fd,
		 enum lines_need *need, struct error *error);

/* Demangles C++ or Rust, without parameters and hashes; or returns NULL. The caller frees it. */
char *demangle(const char *symbol);
