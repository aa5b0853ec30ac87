/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a profile covers: which time, and whether that is whole runs of a command or a window.
 * pprof has no field for most of this, so it travels in comments. Any thread.
 */
#pragma once

#include "pprof/profile.h"

#define COVERAGE_TEXT_SIZE 256

/* The prefixes of the comments that explain a difference. */
#define COVERAGE_BASE "base covers "
#define COVERAGE_COMPARED "compared "

#define COVERAGE_STATS "pyroprof " /* begins one comment in each recording and interval */

struct coverage {
	uint64_t start_ns, end_ns; /* by the wall clock; 0 if unknown */
	uint64_t runs; /* of a command to its end; 0 for a window of time */
	bool one_tree; /* it covers one command or process, with its children */
	bool assumed; /* a file lacks the comment that says, so @runs is inferred */
};

struct coverage coverage_of(const Pprof__Profile *message);

/* Widens the time of @coverage to include @start_ns to @end_ns, unless @start_ns is 0. */
void coverage_extend(struct coverage *coverage, uint64_t start_ns, uint64_t end_ns);

void coverage_add(struct coverage *sum, const struct coverage *more);

/* Adds the comments, or marks, that coverage_of() reads. The profile's time must be set. */
void coverage_mark(struct profile *profile, const struct coverage *coverage);
bool coverage_is_mark(const char *comment);

/* Whether any sample's service differs from its process's name, so that views should show it. */
bool coverage_has_services(const Pprof__Profile *message);

/* Writes a time such as "2026-03-01T14:30:00.000Z", and returns its length. */
int coverage_format_moment(char *text, size_t size, uint64_t ns);

/* Returns @text, which then reads like "2026-03-01T14:30:00.000Z to 2026-03-01T14:30:15.000Z". */
const char *coverage_format(const struct coverage *coverage, char text[COVERAGE_TEXT_SIZE]);

/* Printable lines that give the time covered and, for a difference, how its sides were compared. */
struct coverage_notes {
	char lines[3][COVERAGE_TEXT_SIZE];
	size_t count;
};

struct coverage_notes coverage_notes(const Pprof__Profile *message);
