/* SPDX-License-Identifier: Apache-2.0 */
/* The growable array. A zeroed one is empty. Growing moves the elements. Not thread-safe. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define VEC(type)                 \
	struct {                  \
		typeof(type) *at; \
		size_t len, cap;  \
	}

typedef VEC(const char *) text_list;

static inline void *vec_grow(void *at, size_t *cap, size_t needed, size_t size)
{
	if (at && needed <= *cap)
		return at;
	*cap = MAX(needed, MAX(*cap * 2, 4));
	return xreallocarray(at, *cap, size);
}

#define vec_item_size(vec) sizeof(typeof(*(vec)->at))

/* Makes room for @more elements past the end. */
#define vec_reserve(vec, more) \
	((vec)->at = vec_grow((vec)->at, &(vec)->cap, (vec)->len + (more), vec_item_size(vec)))

#define vec_push(vec, ...)                               \
	do {                                             \
		typeof(*(vec)->at) pushed = __VA_ARGS__; \
		vec_reserve(vec, 1);                     \
		(vec)->at[(vec)->len++] = pushed;        \
	} while (0)

#define vec_append(vec, items, count)                                                         \
	do {                                                                                  \
		size_t appended = (count);                                                    \
		vec_reserve(vec, appended);                                                   \
		if (appended)                                                                 \
			memcpy((vec)->at + (vec)->len, items, appended * vec_item_size(vec)); \
		(vec)->len += appended;                                                       \
	} while (0)

#define vec_insert(vec, index, ...)                                     \
	do {                                                            \
		vec_reserve(vec, 1);                                    \
		memmove((vec)->at + (index) + 1, (vec)->at + (index),   \
			((vec)->len++ - (index)) * vec_item_size(vec)); \
		(vec)->at[index] = __VA_ARGS__;                         \
	} while (0)

/* Keeps the order of the other elements. */
#define vec_remove(vec, index)                                \
	memmove((vec)->at + (index), (vec)->at + (index) + 1, \
		(--(vec)->len - (index)) * vec_item_size(vec))

#define vec_sort(vec, compare) \
	((vec)->len ? qsort((vec)->at, (vec)->len, vec_item_size(vec), compare) : (void)0)

/* Declares @item as a pointer to each element in turn. */
/* NOLINTBEGIN(bugprone-macro-parentheses): @item is a name to declare. */
#define vec_for_each(item, vec) \
	for (typeof(*(vec)->at) *item = (vec)->at; item && item < (vec)->at + (vec)->len; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define vec_free(vec) (free((vec)->at), (vec)->at = NULL, (vec)->len = (vec)->cap = 0)
