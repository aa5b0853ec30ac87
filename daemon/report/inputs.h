/* SPDX-License-Identifier: Apache-2.0 */
/* Expands a command's operands into a list of pprof files. Main thread. */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"
#include "report/merge.h"

struct input {
	const char *path;
	bool may_vanish; /* a running daemon may rotate it away */
	uint64_t start_ns, duration_ns; /* as a stored file's name gives them; otherwise 0 */
};

/* The caller sets @range and @left_out, and zeroes the rest. */
struct inputs {
	struct time_range range; /* files whose names put them outside it are left out */
	type_set left_out; /* and so are files whose names give one of these types */
	VEC(struct input) files;
	size_t passed_over;
	struct coverage stored; /* of the stored files of the wanted types, in @range or not */
	VEC(struct input) cpu_files; /* if CPU is left out, its files, one for each interval */

	/* Private. */
	struct arena arena;
	struct table intervals;
};

/*
 * Adds a file; or a directory's *.pb.gz files; or, for a state directory, those of its spool and
 * its archive, with each interval once.
 */
int inputs_add(struct inputs *inputs, const char *path, struct error *error);

bool input_vanished(const struct input *input);

void inputs_free(struct inputs *inputs);
