/* SPDX-License-Identifier: Apache-2.0 */
/* The types of profile, and the columns of each. Any thread. */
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
	TYPE_WALL,
	TYPE_COUNT,
};

typedef uint64_t type_set;

#define TYPE_BIT(type) ((type_set)1 << (type))
#define TYPES_ALL (TYPE_BIT(TYPE_COUNT) - 1)
#define TYPES_SAMPLED (TYPES_ALL & ~TYPE_BIT(TYPE_GOROUTINE))
#define TYPES_SCRAPED \
	(TYPES_ALL & ~TYPE_BIT(TYPE_RUNQUEUE) & ~TYPE_BIT(TYPE_FAULTS) & ~TYPE_BIT(TYPE_WALL))

/*
 * A thread is always in exactly one of these states, so their samples make up TYPE_WALL. A wait for
 * a lock is among them already: as TYPE_CPU while it spins, and as TYPE_BLOCK while it sleeps.
 */
#define TYPES_IN_WALL (TYPE_BIT(TYPE_CPU) | TYPE_BIT(TYPE_BLOCK) | TYPE_BIT(TYPE_RUNQUEUE))

#define for_each_type(type) for (enum profile_type type = 0; (type) < TYPE_COUNT; (type)++)

struct column {
	const char *name, *unit;
	bool is_gauge; /* the value at the interval's end, and not a sum over it */
};

struct type_info {
	const char *name;
	const char *series; /* the first part of its Pyroscope ids, and its name in annotations */
	const char *route, *delta_route; /* under /debug/pprof/; @delta_route may be NULL */
	struct column period;
	size_t column_count;
	struct column columns[TYPE_COLUMNS_MAX]; /* views show the last by default */
};

extern const struct type_info profile_types[TYPE_COUNT];

/* The types of the samples that the profiles in @set are made of. */
static inline type_set types_of_samples(type_set set)
{
	return set & TYPE_BIT(TYPE_WALL) ? (set & ~TYPE_BIT(TYPE_WALL)) | TYPES_IN_WALL : set;
}

/* The profiles that a sample of @type can go into. */
static inline type_set types_of_profiles(enum profile_type type)
{
	return TYPE_BIT(type) | (TYPE_BIT(type) & TYPES_IN_WALL ? TYPE_BIT(TYPE_WALL) : 0);
}

/* Accepts a type's name or its series name. Returns TYPE_COUNT for any other. */
enum profile_type type_named(const char *name, size_t length);

/* Adds a list such as "cpu, block" to *@set. Errors start with @what. */
int types_read(const char *what, const char *text, type_set allowed, type_set *set,
	       struct error *error);

#define TYPES_TEXT_SIZE 80

/* Writes @set to @text as a list such as "cpu, block", and returns @text. */
const char *types_list(type_set set, char text[TYPES_TEXT_SIZE]);
