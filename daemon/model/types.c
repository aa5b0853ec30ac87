// SPDX-License-Identifier: Apache-2.0
#include "model/types.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define SEPARATORS ", "
#define EVENT_PREFIX "event-"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define COUNT(name)                  \
	{                            \
		name, "count", false \
	}
#define TIME(name)                         \
	{                                  \
		name, "nanoseconds", false \
	}

/* The types that Go also has use Go's names and units, since Grafana knows their ids. */
struct type_info profile_types[TYPE_COUNT] = {
	/* clang-format off */
	[TYPE_CPU] = { "cpu", "process_cpu", "profile", NULL, TIME("cpu"),
		2, { COUNT("samples"), TIME("cpu") } },
	[TYPE_BLOCK] = { "block", "block", "block", "delta_block", COUNT("contentions"),
		2, { COUNT("contentions"), TIME("delay") } },
	[TYPE_MUTEX] = { "mutex", "mutex", "mutex", "delta_mutex", COUNT("contentions"),
		2, { COUNT("contentions"), TIME("delay") } },
	[TYPE_RUNQUEUE] = { "runqueue", "runqueue", "runqueue", "delta_runqueue", TIME("runqueue"),
		2, { COUNT("waits"), TIME("runqueue") } },
	[TYPE_FAULTS] = { "faults", "faults", "faults", "delta_faults", COUNT("faults"),
		1, { COUNT("faults") } },
	[TYPE_HEAP] = { "heap", "memory", "allocs", "delta_heap", { "space", "bytes", false },
		4, { COUNT("alloc_objects"), { "alloc_space", "bytes", false },
		     { "inuse_objects", "count", true }, { "inuse_space", "bytes", true } } },
	[TYPE_GOROUTINE] = { "goroutine", "goroutine", "goroutine", NULL, COUNT("goroutine"),
		1, { { "goroutine", "count", true } } },
	[TYPE_WALL] = { "wall", "wall", "wall", "delta_wall", TIME("wall"),
		1, { TIME("wall") } },
	[TYPE_EXCEPTIONS] = { "exceptions", "exceptions", "exceptions", "delta_exceptions",
		COUNT("exceptions"), 1, { COUNT("exceptions") } },
	[TYPE_ALLOC] = { "alloc", "memory", "alloc", "delta_alloc", { "space", "bytes", false },
		2, { COUNT("alloc_objects"), { "alloc_space", "bytes", false } } },
	/* clang-format on */
};

static const struct column weights[] = {
	{ "bytes", "bytes", false },
	TIME("nanoseconds"),
	COUNT("sum"),
};

static enum profile_type end = TYPE_FIRST_EVENT;

enum profile_type types_end(void)
{
	return __atomic_load_n(&end, __ATOMIC_ACQUIRE);
}

static bool is_word(const char *word, const char *text, size_t length)
{
	return strlen(word) == length && !strncasecmp(word, text, length);
}

enum profile_type type_named(const char *name, size_t length)
{
	for_each_type(type) {
		if (is_word(profile_types[type].name, name, length) ||
		    is_word(profile_types[type].series, name, length))
			return type;
	}
	return TYPE_COUNT;
}

bool type_is_event_name(const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (!name[i] || !strchr(i ? LOWER_CASE DIGITS "_" : LOWER_CASE, name[i]))
			return false;
	}
	for (enum profile_type type = 0; type < TYPE_FIRST_EVENT; type++) {
		if (is_word(profile_types[type].route, name, length))
			return false;
	}
	return length && length <= TYPE_NAME_MAX && type_named(name, length) >= TYPE_FIRST_EVENT;
}

static const struct column *weight_of(const char *name)
{
	const char *last = strrchr(name, '_');

	for (size_t i = 0; last && i < ARRAY_SIZE(weights); i++) {
		if (!strcmp(last + 1, weights[i].name))
			return &weights[i];
	}
	return NULL;
}

const char *type_weight_suffix(const char *name)
{
	return weight_of(name) ? weight_of(name)->name : NULL;
}

/* The period has the event's name, since that is all that Pyroscope takes from OTLP to name it. */
static void add_event(const char *name)
{
	const struct column *weight = weight_of(name);
	struct type_info *info = &profile_types[end];

	*info = (struct type_info){
		name, name, name, NULL, COUNT(name), 1, { COUNT(TYPE_EVENTS_COLUMN) }
	};
	if (weight)
		info->columns[info->column_count++] = *weight;
	__atomic_store_n(&end, end + 1, __ATOMIC_RELEASE);
}

enum profile_type type_of_event(const char *name, size_t length)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	if (!type_is_event_name(name, length))
		return TYPE_COUNT;
	pthread_mutex_lock(&lock);
	if (type_named(name, length) == TYPE_COUNT && end < TYPE_COUNT)
		add_event(xasprintf("%.*s", (int)length, name));
	pthread_mutex_unlock(&lock);
	return type_named(name, length);
}

const char *type_file_prefix(enum profile_type type)
{
	return type < TYPE_FIRST_EVENT ? "" : EVENT_PREFIX;
}

enum profile_type type_in_file_name(const char *part, size_t length)
{
	enum profile_type type = type_named(part, length);

	if (length > strlen(EVENT_PREFIX) && starts_with(part, EVENT_PREFIX))
		return type_of_event(part + strlen(EVENT_PREFIX), length - strlen(EVENT_PREFIX));
	return type < TYPE_FIRST_EVENT ? type : TYPE_COUNT;
}

int types_read(const char *what, const char *text, type_set allowed, type_set *set,
	       struct error *error)
{
	char known[TYPES_TEXT_SIZE];

	do {
		size_t length = strcspn(text, SEPARATORS);
		type_set bit = TYPE_BIT(type_named(text, length));

		if (!(bit & allowed))
			return fail(error, "%s takes %s, not '%.*s'", what,
				    types_list(allowed, known), (int)MIN(length, 64), text);
		*set |= bit;
		text += length + strspn(text + length, SEPARATORS);
	} while (*text);
	return 0;
}

const char *types_list(type_set set, char text[TYPES_TEXT_SIZE])
{
	size_t used = 0;

	*text = '\0';
	for_each_type(type) {
		if (set & TYPE_BIT(type))
			used += snprintf(text + used, TYPES_TEXT_SIZE - used, "%s%s",
					 used ? ", " : "", profile_types[type].name);
	}
	return text;
}
