/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One profile's part of a summary, as one block of bytes that is the same in memory and in the
 * cache: a header, a row for each group, the rows' levels, and then texts. Any thread.
 */
#pragma once

#include "pprof/value.h"
#include "report/summary.h"

/*
 * A row's seconds are 16-bit codes. A code below LEVEL_REPEAT is the level of one second. Any other
 * repeats the last level, or 0, for as many seconds as it is above LEVEL_REPEAT.
 */
#define LEVEL_REPEAT 0x8000

struct summary_row {
	double scale; /* the value of a level of 1, chosen so that the row's total is exact */
	uint32_t group; /* in a summary; 0 in the cache */
	uint32_t codes_end : 31;
	uint32_t is_coarse : 1;
};

/*
 * The texts end in NULs. They are the sample type, the unit, and each row's label values. A gauge's
 * values are multiplied by the seconds for which they held.
 */
struct summary_entry {
	uint64_t start_ns, end_ns; /* both 0 if the profile gives no time */
	uint64_t first, end; /* the seconds that the rows and that time lie in */
	double sample_weight;
	type_set types;
	uint32_t row_count, code_count, texts_size, is_gauge;
	struct summary_row rows[];
};

/* Returns the value of the label @key, which is in @number if it is one; or "". */
const char *sample_label_text(const Pprof__Profile *message, const Pprof__Sample *sample,
			      const char *key, char number[VALUE_TEXT_SIZE]);

/* Appends the entry of @message to @out. It needs no stacks, unless the filter does. */
int summary_entry_make(byte_vec *out, const Pprof__Profile *message,
		       const struct summary_options *options, struct error *error);

/* Whether @size aligned bytes are an entry whose groups have @keys labels. */
bool summary_entry_is_valid(const void *bytes, size_t size, size_t keys);

static inline const uint16_t *summary_entry_codes(const struct summary_entry *entry)
{
	return (const uint16_t *)(entry->rows + entry->row_count);
}

static inline const char *summary_entry_texts(const struct summary_entry *entry)
{
	return (const char *)(summary_entry_codes(entry) + entry->code_count);
}

/*
 * Returns the sum of @row over the seconds from @from to @to. Unless @values is NULL, also adds
 * each of those seconds to it.
 */
double summary_row_add(const struct summary_entry *entry, const struct summary_row *row,
		       uint64_t from, uint64_t to, double *values);
