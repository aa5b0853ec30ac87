// SPDX-License-Identifier: Apache-2.0
#include "model/types.h"

#include <stdio.h>
#include <string.h>

#define SEPARATORS ", "
#define COUNT(name)                  \
	{                            \
		name, "count", false \
	}
#define TIME(name)                         \
	{                                  \
		name, "nanoseconds", false \
	}

/* The types that Go also has use Go's names and units, since Grafana knows their ids. */
const struct type_info profile_types[TYPE_COUNT] = {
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
	/* clang-format on */
};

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
