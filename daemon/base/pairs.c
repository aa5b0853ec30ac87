// SPDX-License-Identifier: Apache-2.0
#include "base/pairs.h"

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
	if (!value || !*value)
		return;
	vec_reserve(pairs, 1);
	memmove(pairs->at + at + 1, pairs->at + at, (pairs->len++ - at) * sizeof(struct pair));
	pairs->at[at] = (struct pair){ name, value };
}

void pairs_merge(pair_list *pairs, const pair_list *from)
{
	vec_for_each(pair, from)
		pairs_set(pairs, pair->name, pair->value);
}
