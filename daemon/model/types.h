/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The types of profile, and the columns of each. Besides those that are built in, each event that a
 * user names is a type, whose number holds only within one run. Any thread.
 */
#pragma once

#include "base/log.h"

#define TYPE_COLUMNS_MAX 4
#define TYPE_NAME_MAX 80
#define TYPE_EVENTS_COLUMN "events" /* the first column of every event's type */

enum profile_type {
	TYPE_CPU,
	TYPE_BLOCK,
	TYPE_MUTEX,
	TYPE_RUNQUEUE,
	TYPE_FAULTS,
	TYPE_HEAP,
	TYPE_GOROUTINE,
	TYPE_WALL,
	TYPE_EXCEPTIONS,
	TYPE_ALLOC, /* of a managed heap whose frees cannot be seen, so that it has no in-use
		       columns */
	TYPE_FIRST_EVENT,
	TYPE_COUNT = 63, /* the most that there can be; it also stands for no type */
};

typedef uint64_t type_set;

#define TYPE_BIT(type) ((type_set)1 << (type))
#define TYPES_ALL (TYPE_BIT(TYPE_COUNT) - 1)
#define TYPES_BUILT_IN (TYPE_BIT(TYPE_FIRST_EVENT) - 1)
#define TYPES_EVENTS (TYPES_ALL & ~TYPES_BUILT_IN)
#define TYPES_SAMPLED (TYPES_BUILT_IN & ~TYPE_BIT(TYPE_GOROUTINE))
#define TYPES_SCRAPED                                                                             \
	(TYPE_BIT(TYPE_CPU) | TYPE_BIT(TYPE_BLOCK) | TYPE_BIT(TYPE_MUTEX) | TYPE_BIT(TYPE_HEAP) | \
	 TYPE_BIT(TYPE_GOROUTINE))
/* The types that a runtime's own memory can give. */
#define TYPES_DUMPED ((TYPES_SCRAPED & ~TYPE_BIT(TYPE_CPU)) | TYPE_BIT(TYPE_WALL))

/*
 * A thread is always in exactly one of these states, so their samples make up TYPE_WALL. A wait for
 * a lock is among them already: as TYPE_CPU while it spins, and as TYPE_BLOCK while it sleeps.
 */
#define TYPES_IN_WALL (TYPE_BIT(TYPE_CPU) | TYPE_BIT(TYPE_BLOCK) | TYPE_BIT(TYPE_RUNQUEUE))

#define for_each_type(type) for (enum profile_type type = 0; (type) < types_end(); (type)++)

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

/* An entry never changes once types_end() has passed it. */
extern struct type_info profile_types[TYPE_COUNT];

/* One more than the last type that is known so far. */
enum profile_type types_end(void);

/* Whether a trigger of the module gives @type's samples. */
static inline bool type_is_triggered(enum profile_type type)
{
	return type >= TYPE_EXCEPTIONS && type < TYPE_COUNT;
}

/* Whether an event may have this name: that of a metric, in lower case, and of no built-in type. */
bool type_is_event_name(const char *name, size_t length);

/* The type of the event @name, which is added if it is new. TYPE_COUNT if it cannot be. */
enum profile_type type_of_event(const char *name, size_t length);

/* What stands before a type's name in a file's, so that an event is known for one. */
const char *type_file_prefix(enum profile_type type);

/* The type that a part of a file's name stands for, or TYPE_COUNT. */
enum profile_type type_in_file_name(const char *part, size_t length);

/* The last word of an event's @name if that is the unit of a weight, or NULL. */
const char *type_weight_suffix(const char *name);

/* The types of the samples that the profiles in @set are made of. */
static inline type_set types_of_samples(type_set set)
{
	return set & TYPE_BIT(TYPE_WALL) ? (set & ~TYPE_BIT(TYPE_WALL)) | TYPES_IN_WALL : set;
}

/* Whoever asks for a heap gets the managed one too. */
static inline type_set types_with_implied(type_set set)
{
	return set | (set & TYPE_BIT(TYPE_HEAP) ? TYPE_BIT(TYPE_ALLOC) : 0);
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

#define TYPES_TEXT_SIZE ((size_t)TYPE_COUNT * (TYPE_NAME_MAX + 2))

/* Writes @set to @text as a list such as "cpu, block", and returns @text. */
const char *types_list(type_set set, char text[TYPES_TEXT_SIZE]);
