/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Parses values as people type them, in flags and in the config. An error starts with @what, the
 * name of the flag or the key. Any thread.
 */
#pragma once

#include "base/arena.h"
#include "base/log.h"

#define CHOICES_TEXT_SIZE 128
#define DURATION_MAX_NS (UINT64_C(1000000000) * NS_PER_SEC)

struct range {
	uint64_t min, max;
};

int parse_number(const char *what, const char *text, struct range range, uint64_t *number,
		 struct error *error);

/* Finds @text in the NULL-terminated @choices, ignoring case. An empty choice never matches. */
int parse_choice(const char *what, const char *text, const char *const *choices, uint64_t *index,
		 struct error *error);

/* Formats @choices like "auto, module or perf", and returns @list. */
const char *choices_list(const char *const *choices, char list[CHOICES_TEXT_SIZE]);

/* Takes bytes, or a number with K, M, G or T, which count in 1024s: "1.5G", "512Mi" or "64 kB". */
int parse_size(const char *what, const char *text, struct range range, uint64_t *size,
	       struct error *error);

/* Takes "20" or, as Kubernetes writes it, "20m". */
int parse_millicores(const char *what, const char *text, struct range range, uint64_t *millicores,
		     struct error *error);

/* Takes "30" (seconds), "1.5s", "250ms", "2m30s", "15S", "1w" or "1 hour 5 min". */
int parse_duration(const char *what, const char *text, struct range range, uint64_t *ns,
		   struct error *error);

/*
 * Gives the wall clock's time for a duration ago ("10m", "now-10m" or "10m ago"), "now", Unix
 * seconds or milliseconds, a date with or without a time and a zone, or a time today. "today" and
 * "yesterday" are dates. With no zone, it is local.
 */
int parse_moment(const char *what, const char *text, uint64_t *ns, struct error *error);

/* Replaces a leading "~" or "~user", as a shell does. The result is @path, or is in @arena. */
const char *parse_path(const char *path, struct arena *arena);
