// SPDX-License-Identifier: Apache-2.0
#include "pprof/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
	const char *name, *symbol;
	uint64_t size;
};

static const struct unit times[] = {
	{ "nanoseconds", "ns", 1 },
	{ "microseconds", "us", 1000 },
	{ "milliseconds", "ms", NS_PER_MS },
	{ "seconds", "s", NS_PER_SEC },
};

static const struct unit sizes[] = {
	{ "bytes", "B", 1 },
	{ "kilobytes", "KiB", KIB },
	{ "megabytes", "MiB", MIB },
	{ "gigabytes", "GiB", 1024 * MIB },
};

const char *value_list_types(const Pprof__Profile *message, char text[TYPE_LIST_SIZE])
{
	size_t used = 0;

	*text = '\0';
	for (size_t i = 0; i < message->n_sample_type && used < TYPE_LIST_SIZE; i++)
		used += snprintf(text + used, TYPE_LIST_SIZE - used, "%s%.40s/%.40s", i ? ", " : "",
				 message->string_table[message->sample_type[i]->type],
				 message->string_table[message->sample_type[i]->unit]);
	return text;
}

int value_find_type(const Pprof__Profile *message, const char *name, struct error *error)
{
	const char *wanted = name ? name : message->string_table[message->default_sample_type];
	int count = (int)message->n_sample_type;
	char types[TYPE_LIST_SIZE];

	for (int i = 0; i < count; i++) {
		if (!strcmp(message->string_table[message->sample_type[i]->type], wanted))
			return i;
	}
	if (!name && count)
		return count - 1;
	return fail(error, "the profile has no sample type '%s' (it has: %s)", wanted,
		    value_list_types(message, types));
}

static uint64_t unit_size(const struct unit *units, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (!strcmp(units[i].name, name))
			return units[i].size;
	}
	return 0;
}

uint64_t value_unit_ns(const char *unit)
{
	return unit_size(times, ARRAY_SIZE(times), unit);
}

static const char *scale(double amount, const struct unit *units, size_t count, char *text)
{
	size_t i = count - 1;

	while (i && amount < (double)units[i].size)
		i--;
	snprintf(text, VALUE_TEXT_SIZE, "%.*f %s", i ? 2 : 0, amount / (double)units[i].size,
		 units[i].symbol);
	return text;
}

const char *value_format(int64_t value, const char *unit, char text[VALUE_TEXT_SIZE])
{
	uint64_t ns = value_unit_ns(unit), bytes = unit_size(sizes, ARRAY_SIZE(sizes), unit);

	if (value && ns)
		return scale((double)value * (double)ns, times, ARRAY_SIZE(times), text);
	if (value && bytes)
		return scale((double)value * (double)bytes, sizes, ARRAY_SIZE(sizes), text);
	snprintf(text, VALUE_TEXT_SIZE, "%" PRId64, value);
	return text;
}
