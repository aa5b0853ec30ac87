/* SPDX-License-Identifier: Apache-2.0 */
/* Short lists of named texts, such as labels and headers, in order of name. Texts are borrowed. */
#pragma once

#include "base/vec.h"

struct pair {
	const char *name, *value;
};

typedef VEC(struct pair) pair_list;

/* Returns NULL if there is none. */
const char *pairs_get(const pair_list *pairs, const char *name);

/* Adds or replaces. A NULL or empty @value removes. */
void pairs_set(pair_list *pairs, const char *name, const char *value);

/* Those of @from win. */
void pairs_merge(pair_list *pairs, const pair_list *from);
