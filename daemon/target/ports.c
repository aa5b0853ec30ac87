// SPDX-License-Identifier: Apache-2.0
#include "target/ports.h"

#include "model/meta_labels.h"

/* In the order of a port's fields in META_PORTS_OF. */
static const char *const parts[] = { META_CONTAINER_PORT "number", META_CONTAINER_PORT "protocol",
				     META_CONTAINER_PORT "name" };

bool ports_are_read(const relabel_rules *rules)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (relabel_reads(rules, parts[i]))
			return true;
	}
	vec_for_each(rule, rules) {
		if (relabel_has_source(rule, CHOICE_ADDRESS))
			return true;
	}
	return false;
}

bool ports_select(pair_list *meta, size_t index, struct arena *arena)
{
	const char *container = pairs_get(meta, META_POD_CONTAINER) ?: "";
	const char *list =
		pairs_get(meta, arena_adopt(arena, meta_label_name(META_PORTS_OF, container)));
	char *rest = list ? arena_adopt(arena, xasprintf("%s", list)) : NULL, *port = NULL;
	const char *ip = pairs_get(meta, META_POD_IP), *number;

	for (size_t i = 0; i <= index; i++)
		port = strsep(&rest, ",");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		pairs_set(meta, parts[i], strsep(&port, "/"));
	number = pairs_get(meta, parts[0]);
	pairs_set(meta, CHOICE_ADDRESS,
		  ip && number ? arena_adopt(arena, meta_label_address(ip, number)) : ip);
	return number;
}
