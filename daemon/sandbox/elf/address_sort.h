/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sorts symbols and ranges of code by address. For a large program's, qsort() takes several times
 * as long, and as much memory again. Sandbox only.
 */
#pragma once

#include "base/util.h"

struct __attribute__((may_alias)) addressed {
	uint64_t address, rest[2];
};

void address_sort(struct addressed *all, size_t count);

/* Sorts a vector by its elements' @start. Elements that start together may come in any order. */
#define vec_sort_by_start(vec)                                                   \
	do {                                                                     \
		_Static_assert(sizeof(*(vec)->at) == sizeof(struct addressed) && \
				       !offsetof(typeof(*(vec)->at), start),     \
			       "the elements have another layout");              \
		address_sort((struct addressed *)(vec)->at, (vec)->len);         \
	} while (0)
