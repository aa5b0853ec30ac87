/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where a finished profile goes: a file, whose extension picks the format, or a table of top
 * functions on standard output. One thread at a time.
 */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "pprof/profile.h"

/* How the formats that people read show a profile. Zero is the default for each. */
struct view_options {
	const char *title;
	const char *sample_type;
	bool threads; /* a frame for the thread under its process's */
	uint64_t top; /* rows in the table */
};

struct output;

/* Fails, naming the known extensions, if @path has none of them. That is bad usage. */
int output_check_name(const char *path, struct error *error);
bool output_is_pprof(const char *path);

/*
 * Proves that @path can be written, and leaves a file that is already there untouched. A NULL
 * @path means the table. Returns NULL on failure.
 */
struct output *output_open(const char *path, struct error *error);

/* Writes the profile. A regular file is replaced atomically. */
int output_write(struct output *output, struct profile *profile, const struct view_options *view,
		 struct error *error);

void output_close(struct output *output);
