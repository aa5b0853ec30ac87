// SPDX-License-Identifier: Apache-2.0
#include "report/time_buckets.h"

#include "pprof/profile.h"

#define SPARE_CELLS_MAX 200000 /* beyond one for each sample; about 2 MB of a page */
#define BUCKETS_MIN 32 /* fewer would make no timeline */
#define FILE_BUCKETS_MAX 4096 /* which bounds the work for one sample */

static float *weights_of(struct time_buckets *buckets, struct time_cell cell)
{
	size_t at = intern_fixed(&buckets->cells, &cell, sizeof(cell)) * buckets->columns;

	while (buckets->weights.len < at + buckets->columns)
		vec_push(&buckets->weights, 0);
	buckets->samples = MAX(buckets->samples, cell.sample + 1);
	return buckets->weights.at + at;
}

/* @indexes may be NULL. */
static void rebuild(struct time_buckets *buckets, const uint32_t *indexes, unsigned int shift)
{
	struct time_buckets old = *buckets;

	buckets->cells = (struct interner){ 0 };
	buckets->weights = (typeof(buckets->weights)){ 0 };
	buckets->samples = 0;
	buckets->shift += shift;
	for (size_t i = 0; i < old.cells.count; i++) {
		struct time_cell cell = *time_buckets_cell(&old, i);
		float *weights;

		cell.sample = indexes ? indexes[cell.sample] : cell.sample;
		cell.bucket >>= shift;
		weights = weights_of(buckets, cell);
		for (size_t j = 0; j < old.columns; j++)
			weights[j] += old.weights.at[i * old.columns + j];
	}
	interner_free(&old.cells);
	vec_free(&old.weights);
}

void time_buckets_renumber(struct time_buckets *buckets, const uint32_t *indexes)
{
	rebuild(buckets, indexes, 0);
}

/* A file's first and last seconds reach beyond it, and a file of no duration still has one. */
static struct time_range seconds_around(struct time_range range)
{
	uint64_t first = range.since / NS_PER_SEC;

	return (struct time_range){ first, MAX(howmany(range.until, NS_PER_SEC), first + 1) };
}

void time_buckets_begin(struct time_buckets *buckets, const Pprof__Profile *message,
			struct time_range taken)
{
	struct time_range seconds = seconds_around(taken);

	buckets->columns = message->n_sample_type;
	buckets->files++;
	buckets->has_undated |=
		!taken.since || taken.until < taken.since || taken.until > INT64_MAX - NS_PER_SEC;
	if (buckets->has_undated)
		return;
	vec_push(&buckets->recorded, taken);
	buckets->start = MIN(buckets->start ?: seconds.since, seconds.since);
	buckets->end = MAX(buckets->end, seconds.until);
	while ((seconds.until - seconds.since) >> buckets->shift > FILE_BUCKETS_MAX)
		rebuild(buckets, NULL, 1);
}

static void add_span(struct time_buckets *buckets, size_t index, struct time_span span,
		     const int64_t *values)
{
	uint64_t width = NS_PER_SEC << buckets->shift, start = span.start_ns, end = span.end_ns;

	for (uint64_t bucket = start / width; bucket <= (end - 1) / width; bucket++) {
		uint64_t inside = MIN(end, (bucket + 1) * width) - MAX(start, bucket * width);
		double fraction = span.fraction * (double)inside / (double)(end - start);
		float *weights = weights_of(buckets, (struct time_cell){ index, bucket });

		for (size_t i = 0; i < buckets->columns; i++)
			weights[i] += (float)(fraction * (double)MAX(values[i], 0));
	}
}

/* Cuts the spans to @taken, and scales their fractions to add up to 1 again. */
static void clip_spans(time_span_list *spans, struct time_range taken)
{
	struct time_range seconds = seconds_around(taken);
	double total = 0;
	size_t kept = 0;

	vec_for_each(span, spans) {
		int64_t start = MAX(span->start_ns, (int64_t)(seconds.since * NS_PER_SEC));
		int64_t end = MIN(span->end_ns, (int64_t)(seconds.until * NS_PER_SEC));
		double fraction;

		if (start >= end)
			continue;
		fraction = span->fraction * (double)(end - start) /
			   (double)(span->end_ns - span->start_ns);
		total += fraction;
		spans->at[kept++] = (struct time_span){ start, end, fraction };
	}
	spans->len = kept;
	vec_for_each(span, spans)
		span->fraction /= total;
	if (!kept)
		vec_push(spans,
			 { (int64_t)taken.since, (int64_t)MAX(taken.until, taken.since + 1), 1 });
}

void time_buckets_add(struct time_buckets *buckets, size_t index, const Pprof__Profile *message,
		      const Pprof__Sample *sample, const int64_t *values)
{
	struct time_range taken;

	if (buckets->has_undated)
		return;
	taken = buckets->recorded.at[buckets->recorded.len - 1];
	if (sample_spans(message, sample, &buckets->spans))
		buckets->has_times = true;
	else if (values[0] && !profile_is_gauge(message, 0))
		buckets->coarse_ns = MAX(buckets->coarse_ns, taken.until - taken.since);
	clip_spans(&buckets->spans, taken);
	vec_for_each(span, &buckets->spans)
		add_span(buckets, index, *span, values);
	while (buckets->cells.count > buckets->samples + SPARE_CELLS_MAX &&
	       (buckets->end - buckets->start) >> buckets->shift >= 2 * (uint64_t)BUCKETS_MIN)
		rebuild(buckets, NULL, 1);
}

void time_buckets_free(struct time_buckets *buckets)
{
	interner_free(&buckets->cells);
	vec_free(&buckets->weights);
	vec_free(&buckets->recorded);
	vec_free(&buckets->spans);
}
