/* SPDX-License-Identifier: Apache-2.0 */
/* The types of profile, and what each one's files hold. Any thread. */
#pragma once

#include "base/log.h"

#define TYPE_COLUMNS_MAX 4

enum profile_type {
	TYPE_CPU,
	TYPE_BLOCK,
	TYPE_MUTEX,
	TYPE_RUNQUEUE,
	TYPE_FAULTS,
	TYPE_HEAP,
	TYPE_GOROUTINE,
	TYPE_COUNT,
};

typedef uint64_t type_set;

#define TYPE_BIT(type) ((type_set)1 << (type))
#define TYPES_ALL (TYPE_BIT(TYPE_COUNT) - 1)
#define TYPES_SAMPLED (TYPES_ALL & ~TYPE_BIT(TYPE_GOROUTINE))
#define TYPES_SCRAPED (TYPES_ALL & ~TYPE_BIT(TYPE_RUNQUEUE) & ~TYPE_BIT(TYPE_FAULTS))

#define for_each_type(type) for (enum profile_type type = 0; (type) < TYPE_COUNT; (type)++)

struct column {
	const char *name, *unit;
	bool is_gauge; /* how much there is at the end, and not how much happened */
};

struct type_info {
	const char *name;
	const char *series; /* the first part of its Pyroscope ids, and its name in annotations */
	const char *route, *delta_route; /* under /debug/pprof/; the second may be NULL */
	struct column period;
	size_t column_count;
	struct column columns[TYPE_COLUMNS_MAX]; /* the last is the one to show */
};

extern const struct type_info profile_types[TYPE_COUNT];

/* Returns TYPE_COUNT for a name that is none of theirs. */
enum profile_type type_named(const char *name, size_t length);

/* Adds a list such as "cpu, block" to *@set. Errors start with @what. */
int types_read(const char *what, const char *text, type_set allowed, type_set *set,
	       struct error *error);

#define TYPES_TEXT_SIZE 80

/* Returns @text, which then reads like "cpu, block". */
const char *types_list(type_set set, char text[TYPES_TEXT_SIZE]);
