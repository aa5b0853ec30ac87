/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the other files that a binary's DWARF refers to: dwz's shared file, and split units. The
 * target chose their names, so each candidate is first checked in a sandbox of its own, and the
 * binary's parser gets only those with the right id. Any call may hang. Helper only.
 */
#pragma once

#include "base/vec.h"
#include "sandbox/dwarf/lines.h"
#include "sandbox/sandbox.h"

typedef VEC(int) fd_list;

struct dwarf_search {
	const char *path, *build_id; /* the binary's */
	const char *root; /* the root that the binary was found under; "" for our own */
	int debug_fd; /* its debug file, or -1 */
	const text_list *directories; /* an entry may also be a .dwp file */
	const struct sandbox *limits;

	struct dwarf_files files;
	fd_list fds; /* each descriptor in @files, once */
};

/* Looks for the files that a sandbox has listed in @wanted. A missing file is not an error. */
int dwarf_search_run(struct dwarf_search *search, enum lines_need need, int wanted,
		     struct error *error);

void dwarf_search_free(struct dwarf_search *search);
