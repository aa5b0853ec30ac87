// SPDX-License-Identifier: Apache-2.0
#include "source/tracefs.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/bytes.h"

#define FORMAT_MAX (256 * KIB)

const char *tracefs_events(struct error *error)
{
	static const char *const places[] = { "/sys/kernel/tracing/events",
					      "/sys/kernel/debug/tracing/events" };
	bool denied = false;

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (!access(places[i], X_OK))
			return places[i];
		denied |= errno == EACCES;
	}
	if (denied)
		fail(error, "tracefs cannot be read (run as root)");
	else if (access("/sys/kernel/tracing", F_OK))
		fail(error,
		     "the kernel lacks CONFIG_EVENT_TRACING, or debugfs is not mounted (run: mount -t debugfs none /sys/kernel/debug)");
	else
		fail(error,
		     "tracefs is not mounted (run: mount -t tracefs none /sys/kernel/tracing)");
	return NULL;
}

/* Reads a line such as "field:size_t count; offset:32; size:8; signed:0;". Returns the name. */
static const char *read_field(char *line, struct pyroprof_operand *field)
{
	char *rest = strstr(line, "field:"), *declaration = strsep(&rest, ";");
	unsigned int offset, size, is_signed;

	/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
	if (!rest ||
	    sscanf(rest, " offset:%u; size:%u; signed:%u;", &offset, &size, &is_signed) != 3)
		return NULL;
	if (strchr(declaration, '[') || strstr(declaration, "common_") || size > sizeof(uint64_t) ||
	    !size || size & (size - 1))
		return NULL;
	/* A system call's record has 8 bytes for each argument, of which an int fills half. */
	if (size == sizeof(uint64_t) && !strchr(declaration, '*') &&
	    (strstr(declaration, ":int ") || strstr(declaration, ":unsigned int "))) {
		size = sizeof(int);
		is_signed = strstr(declaration, ":int ") != NULL;
	}
	*field = (struct pyroprof_operand){ PYROPROF_OPERAND_FIELD, 0, size, is_signed != 0,
					    (int32_t)offset };
	return strrchr(declaration, ' ') ? strrchr(declaration, ' ') + 1 : NULL;
}

static int find_field(char *format, const char *wanted, struct pyroprof_operand *field,
		      struct error *error)
{
	char others[256] = "";

	for (char *line; (line = strsep(&format, "\n"));) {
		const char *name = read_field(line, field);
		size_t used = strlen(others);

		if (name && !strcmp(name, wanted))
			return 0;
		if (name)
			snprintf(others + used, sizeof(others) - used, "%s%s", used ? ", " : "",
				 name);
	}
	return fail(error, "it has no numeric field '%s' (it has %s)", wanted,
		    *others ? others : "none");
}

int tracefs_find(const struct event_spec *spec, uint64_t *id, struct pyroprof_operand *field,
		 struct error *error)
{
	const char *events = tracefs_events(error), *number = NULL;
	byte_vec format = { 0 };
	int result = 0;
	char *path;

	if (!events)
		return -1;
	path = xasprintf("%s/%s/%s/format", events, spec->place, spec->function);
	if (access(path, F_OK) && errno == ENOENT)
		result = fail(
			error,
			"this kernel has no such tracepoint (list them with: pyroprof record -e list)");
	else if (bytes_read(&format, path, FORMAT_MAX, error))
		result = -1;
	else if (!(number = strstr((char *)format.at, "\nID: ")))
		result = fail(error, "%s has no ID", path);
	if (number)
		*id = strtoull(number + strlen("\nID: "), NULL, 10);
	if (number && spec->field)
		result = find_field((char *)format.at, spec->field, field, error);
	vec_free(&format);
	free(path);
	return result;
}
