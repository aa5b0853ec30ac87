// SPDX-License-Identifier: Apache-2.0
#include "cli/cost_text.h"

#include <stdio.h>

#include "pprof/value.h"

typedef const char *formatter(double value, char text[VALUE_TEXT_SIZE]);

static const char *format_seconds(double value, char text[VALUE_TEXT_SIZE])
{
	return value_format((int64_t)(value * NS_PER_SEC), "nanoseconds", text);
}

static const char *format_bytes(double value, char text[VALUE_TEXT_SIZE])
{
	return value_format((int64_t)value, "bytes", text);
}

static const char *format_plain(double value, char text[VALUE_TEXT_SIZE])
{
	snprintf(text, VALUE_TEXT_SIZE, "%.1f", value);
	return text;
}

static double number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static char *list_parts(const json_t *parts, formatter *format, const char *unit, const char *own)
{
	double kernel = number(parts, "kernel"), daemon = number(parts, "daemon");
	double helpers = number(parts, "helpers");
	bool measured = json_is_number(json_object_get(parts, "kernel"));
	char texts[4][VALUE_TEXT_SIZE];

	return xasprintf("%s%s (kernel %s, %s %s, helpers %s)",
			 format(kernel + daemon + helpers, texts[0]), unit,
			 measured ? format(kernel, texts[1]) : "not measured", own,
			 format(daemon, texts[2]), format(helpers, texts[3]));
}

char *cost_text_rate(const json_t *cost)
{
	return list_parts(json_object_get(cost, "millicores"), format_plain, " millicores",
			  "daemon");
}

char *cost_text_cpu(const json_t *cost, const char *own)
{
	return list_parts(json_object_get(cost, "cpu_seconds"), format_seconds, " of CPU", own);
}

char *cost_text_memory(const json_t *cost)
{
	char *parts = list_parts(json_object_get(cost, "memory_bytes"), format_bytes, "", "daemon");
	char peak[VALUE_TEXT_SIZE];
	char *text = xasprintf("%s, peak %s", parts,
			       format_bytes(number(cost, "peak_total_memory_bytes"), peak));

	free(parts);
	return text;
}

char *cost_text_interrupts(const json_t *cost)
{
	const json_t *longest = json_object_get(cost, "longest_interrupts_off_seconds");
	char text[VALUE_TEXT_SIZE];

	if (!json_is_number(longest))
		return NULL;
	return xasprintf("interrupts off for up to %s",
			 format_seconds(json_number_value(longest), text));
}

char *cost_text_summary(const json_t *cost, const char *own)
{
	char *cpu = cost_text_cpu(cost, own), *interrupts = cost_text_interrupts(cost);
	char peak[VALUE_TEXT_SIZE];
	char *text = xasprintf("%s, peak memory %s%s%s", cpu,
			       format_bytes(number(cost, "peak_total_memory_bytes"), peak),
			       interrupts ? ", " : "", interrupts ?: "");

	free(cpu);
	free(interrupts);
	return text;
}
