/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writes a finished profile: to a file, whose extension picks the format, or as a table of top
 * functions on standard output. One thread at a time.
 */
#pragma once

#include <stdio.h>

#include "base/log.h"
#include "base/vec.h"
#include "pprof/profile.h"

struct gate;

/* Options of the table, the flame graph and folded stacks. Zero is the default for each. */
struct view_options {
	const char *title;
	const char *sample_type;
	bool threads; /* a frame for the thread under its process's */
	bool leaf; /* tables name each stack's last frame, whoever's code it is */
	bool lines; /* tables have a row for each line of a function */
	bool labels; /* the table lists the labels instead */
	bool json; /* the table is written as JSON */
	text_list by; /* labels to group by: the table's rows, or else the stacks' roots */
	struct time_buckets *times; /* from a merge, for the page; writing it changes them */
	uint64_t top; /* rows in the table */
	const struct gate *gate; /* a verdict for the JSON, or NULL */
};

struct output;

/* Fails, and lists the known extensions, if @path has none of them. A NULL @path passes. */
int output_check_name(const char *path, struct error *error);
bool output_is_pprof(const char *path);
bool output_is_page(const char *path);

/*
 * Checks that @path can be written, without changing an existing file. A NULL @path selects the
 * table. Returns NULL on failure.
 */
struct output *output_open(const char *path, struct error *error);

/* Writes the profile. A regular file is replaced atomically. */
int output_write(struct output *output, struct profile *profile, const struct view_options *view,
		 struct error *error);

void output_close(struct output *output);
