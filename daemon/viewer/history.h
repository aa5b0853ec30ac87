/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The files that `view` shows, by kind. A kind is a profile type or, for other profilers' files, a
 * list of sample types. Any thread.
 */
#pragma once

#include <jansson.h>

#include "report/inputs.h"

/* A kind never changes, and lives as long as its history. */
struct history_kind {
	char *name;
	enum profile_type type; /* TYPE_COUNT if it is none of ours */
	struct profile *empty; /* has its sample types */
	const Pprof__Profile *tables; /* of @empty */
	size_t default_column;
};

/* Borrows @paths. Fails if one of them is unreadable or has no profile. */
struct history *history_open(const text_list *paths, struct error *error);
void history_close(struct history *history);

/* Looks for new files, unless it just has. A failure leaves the list as it was. */
int history_refresh(struct history *history, struct error *error);

/* Grows with each look. */
uint64_t history_version(struct history *history);

/* Returns NULL if there is no such kind. A NULL @name gives the first. */
const struct history_kind *history_kind(struct history *history, const char *name);

/* Returns the index of the sample type with the printable @name, or else of the default one. */
size_t history_column(const struct history_kind *kind, const char *name);

/*
 * Fills the zeroed @inputs with the files of @kind that may overlap @range. Files that give no
 * time are left out unless @range is open at both ends and @with_undated is set.
 */
void history_select(struct history *history, const struct history_kind *kind,
		    struct time_range range, bool with_undated, struct inputs *inputs);

/* Returns an array with each kind's name, sample types and time. */
json_t *history_describe(struct history *history);
