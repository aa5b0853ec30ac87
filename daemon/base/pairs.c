// SPDX-License-Identifier: Apache-2.0
#include "base/pairs.h"

#include "base/reader.h"
#include "base/text.h"

const char *pairs_get(const pair_list *pairs, const char *name)
{
	vec_for_each(pair, pairs) {
		if (!strcmp(pair->name, name))
			return pair->value;
	}
	return NULL;
}

void pairs_set(pair_list *pairs, const char *name, const char *value)
{
	size_t at = 0;

	while (at < pairs->len && strcmp(pairs->at[at].name, name) < 0)
		at++;
	if (at < pairs->len && !strcmp(pairs->at[at].name, name))
		vec_remove(pairs, at);
	if (value && *value)
		vec_insert(pairs, at, (struct pair){ name, value });
}

void pairs_merge(pair_list *pairs, const pair_list *from)
{
	vec_for_each(pair, from)
		pairs_set(pairs, pair->name, pair->value);
}

void packed_add(packed_pairs *packed, const char *name, const char *value)
{
	char text[PAIR_VALUE_MAX + 1];

	if (!value || !*value)
		return;
	text_valid(text, sizeof(text), value);
	vec_append(packed, name, strlen(name) + 1);
	vec_append(packed, text, strlen(text) + 1);
}

/* Packed pairs may come from a helper process, so they are read with bounds checks. */
static bool next_pair(struct reader *rest, struct pair *pair)
{
	pair->name = reader_string(rest);
	pair->value = reader_string(rest);
	return !rest->failed;
}

const char *packed_get(const packed_pairs *packed, const char *name)
{
	struct reader rest = reader_of(packed->at, packed->len);
	const char *value = NULL;

	for (struct pair pair; next_pair(&rest, &pair);)
		value = strcmp(pair.name, name) ? value : pair.value;
	return value;
}

void pairs_unpack(pair_list *pairs, const packed_pairs *from)
{
	struct reader rest = reader_of(from->at, from->len);

	for (struct pair pair; next_pair(&rest, &pair);)
		pairs_set(pairs, pair.name, pair.value);
}
