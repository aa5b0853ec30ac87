/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How a timeline in a terminal spells its times, numbers and names. Each result is printable, and
 * lives in the arena. The main thread.
 */
#pragma once

#include "report/timeline.h"

struct words {
	const struct timeline *timeline;
	bool has_dates; /* the timeline is not within one day */
	struct arena arena;
};

const char *words_format(struct words *words, const char *format, ...) PRINTF_LIKE(2);

/* In the local zone, which is how --since and --until read a time. @format is strftime()'s. */
const char *words_time(struct words *words, const char *format, uint64_t second);

/* Such as "2 s" or "1 h 30 min". */
const char *words_duration(struct words *words, uint64_t seconds);

/* A sum, such as "2.00 s"; and a value in one second, which for a time is a number of threads. */
const char *words_amount(struct words *words, double value);
const char *words_rate(struct words *words, double value);

/* A group by its labels' values, and what those labels are. */
const char *words_group(struct words *words, uint32_t group);
const char *words_keys(struct words *words);

/* The columns that @text takes. */
int words_width(const char *text);

/* Pads @text to @width columns, or cuts its middle out. */
const char *words_fit(struct words *words, const char *text, int width);
