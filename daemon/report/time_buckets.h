/* SPDX-License-Identifier: Apache-2.0 */
/*
 * When each sample of a sum of profiles arose, in bounded memory. Buckets are a second wide at
 * first, and double in width whenever there are too many cells. One thread at a time.
 */
#pragma once

#include "base/interner.h"
#include "pprof/times.h"
#include "report/time_range.h"

/* A bucket in which a sample has weight. Bucket 0 starts at the epoch. */
struct time_cell {
	uint64_t sample, bucket;
};

/* A zeroed one is empty. */
struct time_buckets {
	unsigned int shift; /* a bucket has 2 to this power of seconds */
	size_t columns, files;
	struct interner cells;
	VEC(float) weights; /* by cell, and then by sample type */
	VEC(struct time_range) recorded; /* what was taken from each file */
	uint64_t start, end; /* the whole seconds around all that */
	uint64_t coarse_ns; /* the longest file whose samples have no times */
	bool has_times; /* some sample has */
	bool has_undated; /* some file does not say when it was recorded */

	/* Private. */
	size_t samples;
	time_span_list spans;
};

/* Begins the samples of @message, of which the time @taken counts. */
void time_buckets_begin(struct time_buckets *buckets, const Pprof__Profile *message,
			struct time_range taken);

/* Spreads @values by the times of @sample, for the sample @index of the sum. */
void time_buckets_add(struct time_buckets *buckets, size_t index, const Pprof__Profile *message,
		      const Pprof__Sample *sample, const int64_t *values);

/* Gives each sample N the index @indexes[N]. Several may get the same. */
void time_buckets_renumber(struct time_buckets *buckets, const uint32_t *indexes);

static inline const struct time_cell *time_buckets_cell(const struct time_buckets *buckets,
							uint32_t index)
{
	return interned_fixed(&buckets->cells, index, sizeof(struct time_cell));
}

void time_buckets_free(struct time_buckets *buckets);
