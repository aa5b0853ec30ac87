// SPDX-License-Identifier: Apache-2.0
#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"

#define DURATION_MAX_NS 1e18

int usage_error(const char *command, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_error("%s (see: pyroprof %s --help)", text, command);
	return EXIT_USAGE;
}

int usage_bad_option(const char *command, int result, char **argv)
{
	if (result == ':')
		return usage_error(command, "%s needs a value", argv[optind - 1]);
	if (isgraph(optopt & 0xff) && optopt < 0x80)
		return usage_error(command, "unknown option -%c", optopt);
	return usage_error(command, "unknown option %s", argv[optind - 1]);
}

bool parse_number(const char *option, const char *text, uint64_t min, uint64_t max,
		  uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	if (isdigit((uint8_t)*text) && !*end && !errno && *number >= min && *number <= max)
		return true;
	log_error("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option, min,
		  max, text);
	return false;
}

bool parse_size(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *size)
{
	static const char prefixes[] = "KMGT";
	char *end;
	uint64_t number = strtoull(text, &end, 10);
	const char *prefix = *end ? strchr(prefixes, toupper((uint8_t)*end)) : NULL;
	unsigned int shift = prefix ? 10 * (prefix - prefixes + 1) : 0;

	end += prefix != NULL;
	*size = number << shift;
	if (isdigit((uint8_t)*text) && number <= max >> shift && *size >= min &&
	    (!*end || !strcasecmp(end, "B") || (prefix && !strcasecmp(end, "iB"))))
		return true;
	log_error("%s takes a size from %" PRIu64 "K to %" PRIu64 "M, not '%s'", option, min / KIB,
		  max / MIB, text);
	return false;
}

/* Consumes one number with its unit, and returns it in nanoseconds; negative if there is none. */
static double duration_term(const char **text, bool first)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{ "ms", 1e6 }, { "s", 1e9 }, { "m", 60e9 }, { "h", 3600e9 }, { "d", 86400e9 }
	};
	size_t digits = strspn(*text, "0123456789.");
	char *end;
	double value = strtod(*text, &end);

	if (!digits || end != *text + digits)
		return -1;
	*text = end;
	if (first && !*end)
		return value * 1e9;
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (starts_with(end, units[i].name)) {
			*text += strlen(units[i].name);
			return value * units[i].ns;
		}
	}
	return -1;
}

bool parse_duration(const char *option, const char *text, uint64_t *ns)
{
	double total = 0, term = 0;

	for (const char *at = text; *at && term >= 0;) {
		term = duration_term(&at, at == text);
		total += term;
	}
	if (term < 0 || total < 1 || total > DURATION_MAX_NS) {
		log_error("%s takes a duration such as 30s, 500ms or 2m30s, not '%s'", option,
			  text);
		return false;
	}
	*ns = (uint64_t)total;
	return true;
}
