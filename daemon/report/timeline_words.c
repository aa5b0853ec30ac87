// SPDX-License-Identifier: Apache-2.0
#include "report/timeline_words.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <time.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/text.h"
#include "pprof/value.h"

#define TEXT_SIZE 1024
#define SECONDS_MAX 1e4 /* a longer time is in hours, to fit its column */
#define CUT ".."

const char *words_format(struct words *words, const char *format, ...)
{
	char raw[TEXT_SIZE], text[TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	text_printable(text, sizeof(text), raw);
	return arena_text(&words->arena, text);
}

const char *words_time(struct words *words, const char *format, uint64_t second)
{
	time_t moment = (time_t)second;
	char text[TEXT_SIZE] = "";
	struct tm parts;

	if (localtime_r(&moment, &parts))
		strftime(text, sizeof(text), format, &parts);
	return words_format(words, "%s", text);
}

const char *words_duration(struct words *words, uint64_t seconds)
{
	static const struct {
		uint64_t size;
		const char *name;
	} units[] = { { 86400, "d" }, { 3600, "h" }, { 60, "min" }, { 1, "s" } };
	uint64_t smaller;
	size_t i = 0;

	while (units[i].size > 1 && seconds < 2 * units[i].size)
		i++;
	smaller = units[i].size > 1 ? seconds % units[i].size / units[i + 1].size : 0;
	if (!smaller)
		return words_format(words, "%" PRIu64 " %s", seconds / units[i].size,
				    units[i].name);
	return words_format(words, "%" PRIu64 " %s %" PRIu64 " %s", seconds / units[i].size,
			    units[i].name, smaller, units[i + 1].name);
}

const char *words_amount(struct words *words, double value)
{
	double seconds = value * (double)value_unit_ns(words->timeline->state->unit) / NS_PER_SEC;
	char text[VALUE_TEXT_SIZE];

	if (seconds >= SECONDS_MAX)
		return words_format(words, "%.1f h", seconds / 3600);
	value_format(llround(MIN(value, 0x1p62)), words->timeline->state->unit, text);
	return words_format(words, "%s", text);
}

const char *words_rate(struct words *words, double value)
{
	uint64_t unit_ns = value_unit_ns(words->timeline->state->unit);

	if (!unit_ns)
		return words_amount(words, value);
	return words_format(words, "%.2f", value * (double)unit_ns / NS_PER_SEC);
}

const char *words_group(struct words *words, uint32_t group)
{
	const struct timeline *timeline = words->timeline;
	const char *text = "";

	if (group == SPIKE_ALL)
		return "(all)";
	for (size_t i = 0; i < timeline->state->keys; i++) {
		const char *value = summary_label(timeline->summary, group, i);

		text = words_format(words, "%s%s%s", text, i ? "," : "", *value ? value : "-");
	}
	return text;
}

const char *words_keys(struct words *words)
{
	const char *text = "";

	if (!words->timeline->options->by.len)
		return "SERVICE";
	vec_for_each(key, &words->timeline->options->by)
		text = words_format(words, "%s%s%s", text, *text ? "," : "", *key);
	return text;
}

int words_width(const char *text)
{
	return u8_strwidth((const uint8_t *)text, "UTF-8");
}

/* Names such as a pod's differ at their ends, so both ends are kept. */
const char *words_fit(struct words *words, const char *text, int width)
{
	if (words_width(text) > width) {
		const uint8_t *start = (const uint8_t *)text, *head = start, *tail;
		int room = width - (int)strlen(CUT);
		ucs4_t character;

		while (u8_width(start, u8_next(&character, head) - start, "UTF-8") <= room * 2 / 3)
			head = u8_next(&character, head);
		room -= u8_width(start, head - start, "UTF-8");
		for (tail = head; u8_strwidth(tail, "UTF-8") > room;)
			tail = u8_next(&character, tail);
		text = words_format(words, "%.*s" CUT "%s", (int)(head - start), text,
				    (const char *)tail);
	}
	return words_format(words, "%s%*s", text, width - words_width(text), "");
}
