/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Inflates a zlib stream, or chosen ranges of it. A range that is skipped takes no memory, and what
 * follows the last range takes no time. Sandbox only.
 */
#pragma once

#include "base/reader.h"

struct inflater;

/* Borrows @packed, which inflates to @size bytes. Returns NULL if there is no room for those. */
struct inflater *inflater_new(struct reader packed, uint64_t size);

/* All the bytes, which are writable. Those that have not been filled are zeros. */
struct reader inflater_bytes(const struct inflater *inflater);

/*
 * Fills the bytes from @start up to @end or the stream's end. A range may overlap the one before,
 * but not begin before it. Returns false if the stream is corrupt.
 */
bool inflater_fill(struct inflater *inflater, uint64_t start, uint64_t end);

/* Frees the bytes too. @inflater may be NULL. */
void inflater_free(struct inflater *inflater);
