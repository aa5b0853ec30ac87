// SPDX-License-Identifier: Apache-2.0
#include "sink/kind.h"

/* One row for each kind of sink. Row NAME is the variable NAME_sink, which NAME.c defines. */
/* clang-format off */
#define SINK_KINDS(row) \
	row(pyroscope)  \
	row(otlp)       \
	row(directory)
/* clang-format on */

#define DECLARE(name) extern const struct sink_kind name##_sink;
#define ADDRESS(name) &name##_sink,
SINK_KINDS(DECLARE)
const struct sink_kind *const sink_kinds[] = { SINK_KINDS(ADDRESS) NULL };

static void list_names(const char *names[ARRAY_SIZE(sink_kinds)])
{
	for (size_t i = 0; i < ARRAY_SIZE(sink_kinds); i++)
		names[i] = sink_kinds[i] ? sink_kinds[i]->name : NULL;
}

const char *sink_kinds_list(char list[CHOICES_TEXT_SIZE])
{
	const char *names[ARRAY_SIZE(sink_kinds)];

	list_names(names);
	return choices_list(names, list);
}

int sink_kind_parse(const char *text, const struct sink_kind **kind, struct error *error)
{
	const char *names[ARRAY_SIZE(sink_kinds)];
	uint64_t index;

	list_names(names);
	if (parse_choice("type", text, names, &index, error))
		return -1;
	*kind = sink_kinds[index];
	return 0;
}
