/* SPDX-License-Identifier: Apache-2.0 */
/* Short lists of named texts, such as labels and headers, in order of name. Texts are borrowed. */
#pragma once

#include "base/vec.h"

#define PAIR_VALUE_MAX 2048 /* Pyroscope's limit on a label */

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

/* Pairs that own their texts, as names and values in turn, each with its NUL. A later one wins. */
typedef VEC(char) packed_pairs;

/* Adds nothing if @value is NULL or empty. It is made valid UTF-8, and cut to PAIR_VALUE_MAX. */
void packed_add(packed_pairs *packed, const char *name, const char *value);
const char *packed_get(const packed_pairs *packed, const char *name);

/* Like pairs_merge(). The texts are borrowed from @from. */
void pairs_unpack(pair_list *pairs, const packed_pairs *from);
