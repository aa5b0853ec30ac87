// SPDX-License-Identifier: Apache-2.0
#include "base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DATE_DIGITS 8
#define UNIX_TIME_DIGITS 10
#define UNIX_MS_DIGITS 13
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

int parse_number(const char *what, const char *text, struct range range, uint64_t *number,
		 struct error *error)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	if (isdigit((uint8_t)*text) && !*end && !errno && *number >= range.min &&
	    *number <= range.max)
		return 0;
	return fail(error, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
		    what, range.min, range.max, text);
}

const char *choices_list(const char *const *choices, char list[CHOICES_TEXT_SIZE])
{
	size_t used = 0;

	for (; *choices && used < CHOICES_TEXT_SIZE; choices++)
		used += snprintf(list + used, CHOICES_TEXT_SIZE - used, "%s%s",
				 used ? choices[1] ? ", " : " or " : "", *choices);
	return list;
}

int parse_choice(const char *what, const char *text, const char *const *choices, uint64_t *index,
		 struct error *error)
{
	char list[CHOICES_TEXT_SIZE];

	for (*index = 0; choices[*index]; ++*index) {
		if (*choices[*index] && !strcasecmp(text, choices[*index]))
			return 0;
	}
	return fail(error, "%s takes %s, not '%s'", what, choices_list(choices, list), text);
}

/* Consumes a number with or without a fraction, and a blank after it. Negative if there is none. */
static double read_decimal(const char **text)
{
	size_t digits = strspn(*text, DIGITS ".");
	char *end;
	double value = strtod(*text, &end);

	if (!digits || end != *text + digits)
		return -1;
	*text = end + (*end == ' ');
	return value;
}

int parse_size(const char *what, const char *text, struct range range, uint64_t *size,
	       struct error *error)
{
	static const char prefixes[] = "KMGT";
	const char *unit = text;
	double number = read_decimal(&unit);
	const char *prefix = *unit ? strchr(prefixes, toupper((uint8_t)*unit)) : NULL;
	double bytes =
		number * (double)(UINT64_C(1) << (prefix ? 10 * (prefix - prefixes + 1) : 0));

	unit += prefix != NULL;
	unit += prefix && tolower((uint8_t)*unit) == 'i';
	unit += toupper((uint8_t)*unit) == 'B';
	*size = 0;
	if (made_of(text, DIGITS) && bytes < (double)range.min)
		return fail(error,
			    "%s takes at least %" PRIu64
			    "K, and '%s' is read as bytes (add a unit: K, M or G)",
			    what, range.min / KIB, text);
	if (*unit || (!prefix && strchr(text, '.')) || bytes < (double)range.min ||
	    bytes > (double)range.max)
		return fail(error, "%s takes a size from %" PRIu64 "K to %" PRIu64 "M, not '%s'",
			    what, range.min / KIB, range.max / MIB, text);
	*size = (uint64_t)bytes;
	return 0;
}

int parse_millicores(const char *what, const char *text, struct range range, uint64_t *millicores,
		     struct error *error)
{
	char *number = xasprintf("%.*s", (int)strlen(text) - ends_with(text, "m"), text);
	int result = parse_number(what, number, range, millicores, error);

	free(number);
	if (!result)
		return 0;
	return fail(error,
		    "%s takes up to %" PRIu64
		    " whole millicores, such as 500m for half a core, not '%s'",
		    what, range.max, text);
}

/* Returns the nanoseconds in the unit of this name, or 0. */
static double duration_unit(const char *name, size_t length)
{
	static const struct {
		double ns;
		const char *names[5];
	} units[] = {
		{ 1e6, { "ms", "msec", "msecs", "millisecond", "milliseconds" } },
		{ 1e9, { "s", "sec", "secs", "second", "seconds" } },
		{ 60e9, { "m", "min", "mins", "minute", "minutes" } },
		{ 3600e9, { "h", "hr", "hrs", "hour", "hours" } },
		{ 86400e9, { "d", "day", "days" } },
		{ 7 * 86400e9, { "w", "week", "weeks" } },
		{ 365 * 86400e9, { "y", "year", "years" } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(units[i].names) && units[i].names[j]; j++) {
			if (strlen(units[i].names[j]) == length &&
			    !strncasecmp(units[i].names[j], name, length))
				return units[i].ns;
		}
	}
	return 0;
}

/* In systemd and Grafana, M means months. It is clearly minutes only beside hours or seconds. */
static bool may_be_months(const char *text)
{
	const char *unit = strchr(text, 'M');

	return unit && unit > text && strchr(DIGITS " ", unit[-1]) && !isalpha((uint8_t)unit[1]) &&
	       !strpbrk(text, "hHsS");
}

/* Consumes one number with its unit, and returns it in nanoseconds; negative if there is none. */
static double duration_term(const char **text, bool first)
{
	double value = read_decimal(text), unit;
	size_t length = strspn(*text, LETTERS);

	if (first && !**text)
		return value * 1e9;
	unit = duration_unit(*text, length);
	*text += length + ((*text)[length] == ' ');
	return unit > 0 ? value * unit : -1;
}

/* Returns nanoseconds, or 0 if @text is not a duration. */
static uint64_t read_duration(const char *text)
{
	double total = 0, term = 0;

	for (const char *at = text; *at && term >= 0;) {
		term = duration_term(&at, at == text);
		total += term;
	}
	return term < 0 || total > (double)DURATION_MAX_NS || may_be_months(text) ? 0
										  : (uint64_t)total;
}

static int explain_months(const char *what, const char *text, struct error *error)
{
	return fail(
		error,
		"%s cannot tell whether '%s' is minutes or months (write m for minutes, or count in d or w)",
		what, text);
}

int parse_duration(const char *what, const char *text, struct range range, uint64_t *ns,
		   struct error *error)
{
	*ns = read_duration(text);
	if (may_be_months(text))
		return explain_months(what, text, error);
	if (!*ns)
		return fail(error, "%s takes a duration such as 30s, 500ms or 2m30s, not '%s'",
			    what, text);
	if (*ns < range.min || *ns > range.max)
		return fail(error, "%s takes %s %gs, not '%s'", what,
			    *ns < range.min ? "at least" : "at most",
			    (double)(*ns < range.min ? range.min : range.max) / NS_PER_SEC, text);
	return 0;
}

/* Returns Unix nanoseconds, or 0 unless @text is @format plus an optional fraction and zone. */
static uint64_t read_calendar(const char *text, const char *format)
{
	time_t seconds = time(NULL);
	double fraction = 0;
	struct tm parts;
	long offset;
	char *rest;
	bool zoned;
	int day;

	localtime_r(&seconds, &parts);
	parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
	parts.tm_isdst = -1;
	rest = strptime(text, format, &parts);
	if (rest && *rest == '.' && (ends_with(format, "%T") || ends_with(format, "%S")))
		fraction = strtod(rest, &rest);
	zoned = rest && *rest;
	parts.tm_gmtoff = 0;
	if (zoned && strcmp(rest, "Z") != 0 && strcmp(rest, " UTC") != 0) {
		rest = strptime(rest, "%z", &parts);
		rest = rest && *rest ? NULL : rest;
	}
	day = parts.tm_mday;
	offset = parts.tm_gmtoff;
	seconds = zoned ? timegm(&parts) - offset : mktime(&parts);
	if (!rest || parts.tm_mday != day || fraction >= 1 || seconds <= 0 ||
	    seconds >= (time_t)(INT64_MAX / NS_PER_SEC))
		return 0;
	return seconds * NS_PER_SEC + (uint64_t)(fraction * 1e9);
}

/* Returns @text with a date in place of "today" or "yesterday". The caller frees it. */
static char *spell_out_day(const char *text)
{
	static const char *const days[] = { "today", "yesterday" };
	char date[sizeof("-2147483648-12-31")];
	time_t now = time(NULL);
	struct tm parts;

	for (int ago = 0; ago < (int)ARRAY_SIZE(days); ago++) {
		if (strncasecmp(text, days[ago], strlen(days[ago])) != 0)
			continue;
		/* A day is not always 24 hours, so this counts on the calendar. */
		localtime_r(&now, &parts);
		parts.tm_mday -= ago;
		timegm(&parts);
		strftime(date, sizeof(date), "%F", &parts);
		return xasprintf("%s%s", date, text + strlen(days[ago]));
	}
	return xasprintf("%s", text);
}

static uint64_t read_date(const char *text)
{
	static const char *const extended[] = { "%FT%T", "%F %T", "%FT%R", "%F %R",
						"%F",	 "%T",	  "%R",	   NULL };
	static const char *const basic[] = { "%Y%m%dT%H%M%S", "%Y%m%d", NULL };
	const char *const *format = strspn(text, DIGITS) == DATE_DIGITS ? basic : extended;
	char *dated = spell_out_day(text);
	uint64_t ns = 0;

	while (*format && !ns)
		ns = read_calendar(dated, *format++);
	free(dated);
	return ns;
}

/* Returns the duration in "10m", "now-10m", "-10m" or "10m ago", or 0. */
static uint64_t read_ago(const char *text)
{
	char *duration;
	uint64_t ns;

	text += !strncasecmp(text, "now-", strlen("now-")) ? strlen("now-") : *text == '-';
	duration = xasprintf("%.*s", (int)(strlen(text) - ends_with(text, " ago") * strlen(" ago")),
			     text);
	ns = read_duration(duration);
	free(duration);
	return ns;
}

int parse_moment(const char *what, const char *text, uint64_t *ns, struct error *error)
{
	size_t digits = made_of(text, DIGITS) ? strlen(text) : 0;
	uint64_t now = clock_ns(CLOCK_REALTIME), ago = digits == DATE_DIGITS ? 0 : read_ago(text);

	if (digits == UNIX_TIME_DIGITS || digits == UNIX_MS_DIGITS)
		*ns = strtoull(text, NULL, 10) *
		      (digits == UNIX_MS_DIGITS ? NS_PER_MS : NS_PER_SEC);
	else if (ago || !strcasecmp(text, "now"))
		*ns = now - MIN(ago, now - 1);
	else
		*ns = read_date(text);
	if (*ns)
		return 0;
	if (may_be_months(text))
		return explain_months(what, text, error);
	return fail(
		error,
		"%s takes a time such as 10m (ago), 14:30, yesterday, 2026-03-01 or 2026-03-01T14:30:00Z, not '%s'",
		what, text);
}

const char *parse_path(const char *path, struct arena *arena)
{
	size_t length = strcspn(path, "/");
	glob_t home;
	char *tilde;

	if (*path != '~')
		return path;
	tilde = xasprintf("%.*s", (int)length, path);
	if (!glob(tilde, GLOB_TILDE | GLOB_NOCHECK, NULL, &home)) {
		if (*home.gl_pathv[0] == '/')
			path = arena_adopt(arena,
					   xasprintf("%s%s", home.gl_pathv[0], path + length));
		globfree(&home);
	}
	free(tilde);
	return path;
}
