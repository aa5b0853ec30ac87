/* SPDX-License-Identifier: Apache-2.0 */
/* Short lists of name-value pairs, sorted by name. The strings are borrowed. Not thread-safe. */
#pragma once

#include "base/vec.h"

#define PAIR_VALUE_MAX 2048 /* Pyroscope's limit on a label */

struct pair {
	const char *name, *value;
};

typedef VEC(struct pair) pair_list;

/* Returns NULL if no pair has @name. */
const char *pairs_get(const pair_list *pairs, const char *name);

/* Adds or replaces a pair. A NULL or empty @value removes it. */
void pairs_set(pair_list *pairs, const char *name, const char *value);

/* Where both lists have a name, the value in @from wins. */
void pairs_merge(pair_list *pairs, const pair_list *from);

/* Pairs that own their strings, stored as "name\0value\0...". The last pair of a name wins. */
typedef VEC(char) packed_pairs;

/* @value is made valid UTF-8 and cut to PAIR_VALUE_MAX. A NULL or empty one adds nothing. */
void packed_add(packed_pairs *packed, const char *name, const char *value);
const char *packed_get(const packed_pairs *packed, const char *name);

/* Like pairs_merge(). The texts are borrowed from @from. */
void pairs_unpack(pair_list *pairs, const packed_pairs *from);
