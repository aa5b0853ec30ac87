// SPDX-License-Identifier: Apache-2.0
/* flamegraph/profile.js is the reader, and describes the runs. */
#include "report/flamegraph_times.h"

#include <inttypes.h>

#define SHARE_MAX 9999
#define GAP_MIN_NS (50 * NS_PER_MS) /* consecutive intervals' times never quite meet */

typedef VEC(int64_t) number_list;

static int compare_cells(const void *left, const void *right, void *buckets)
{
	const struct time_cell *a = time_buckets_cell(buckets, *(const uint32_t *)left);
	const struct time_cell *b = time_buckets_cell(buckets, *(const uint32_t *)right);

	return compare_u64(a->sample, b->sample) ?: compare_u64(a->bucket, b->bucket);
}

static int compare_ranges(const void *left, const void *right)
{
	return compare_u64(((const struct time_range *)left)->since,
			   ((const struct time_range *)right)->since);
}

/* Sets @runs to those of one sample's @count cells. */
static void make_runs(number_list *runs, const struct time_buckets *buckets, const uint32_t *cells,
		      size_t count)
{
	size_t columns = buckets->columns, size = 2 + columns;
	uint64_t next = buckets->start >> buckets->shift;
	float *most = xzalloc(columns * sizeof(*most));

	for (size_t i = 0; i < count * columns; i++)
		most[i % columns] =
			MAX(most[i % columns],
			    buckets->weights.at[cells[i / columns] * columns + i % columns]);
	runs->len = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t bucket = time_buckets_cell(buckets, cells[i])->bucket;
		const float *weights = buckets->weights.at + cells[i] * columns;
		int64_t *run;

		vec_push(runs, (int64_t)(bucket - next));
		vec_push(runs, 1);
		for (size_t j = 0; j < columns; j++) {
			int64_t share = weights[j] > 0
						? (int64_t)(weights[j] / most[j] * SHARE_MAX + 0.5)
						: 0;

			vec_push(runs, count > 1 ? share : 1);
		}
		next = bucket + 1;
		run = runs->at + runs->len - size;
		if (i && !run[0] && !memcmp(run + 2, run + 2 - size, columns * sizeof(*run))) {
			(run - size)[1]++;
			runs->len -= size;
		}
	}
	free(most);
}

static void write_runs(FILE *out, const struct time_buckets *buckets, size_t samples)
{
	size_t count = buckets->cells.count;
	uint32_t *cells = xreallocarray(NULL, count + 1, sizeof(*cells));
	number_list runs = { 0 };

	for (size_t i = 0; i < count; i++)
		cells[i] = i;
	qsort_r(cells, count, sizeof(*cells), compare_cells, (void *)buckets);
	for (size_t sample = 0, first = 0, end = 0; sample < samples; sample++, first = end) {
		while (end < count && time_buckets_cell(buckets, cells[end])->sample == sample)
			end++;
		make_runs(&runs, buckets, cells + first, end - first);
		fprintf(out, "%s%zu", sample ? "," : "", runs.len / (2 + buckets->columns));
		vec_for_each(number, &runs)
			fprintf(out, ",%" PRId64, *number);
	}
	vec_free(&runs);
	free(cells);
}

static void write_recorded(FILE *out, const struct time_buckets *buckets)
{
	size_t count = buckets->recorded.len;
	struct time_range *ranges = xduplicate(buckets->recorded.at, count * sizeof(*ranges));

	qsort(ranges, count, sizeof(*ranges), compare_ranges);
	for (size_t i = 0; i < count;) {
		struct time_range joined = ranges[i];

		fputs(i ? "," : "", out);
		while (++i < count && ranges[i].since <= joined.until + GAP_MIN_NS)
			joined.until = MAX(joined.until, ranges[i].until);
		fprintf(out, "[%.3f,%.3f]", (double)joined.since / NS_PER_SEC,
			(double)joined.until / NS_PER_SEC);
	}
	free(ranges);
}

void flamegraph_write_times(FILE *out, const struct time_buckets *buckets, size_t samples)
{
	if (buckets->has_undated || (!buckets->has_times && buckets->files < 2) ||
	    buckets->end - buckets->start < 2) {
		fputs("null", out);
		return;
	}
	fprintf(out,
		"{\"start\":%" PRIu64 ",\"end\":%" PRIu64 ",\"origin\":%" PRIu64
		",\"step\":%" PRIu64 ",\"coarse\":%.3f,\"files\":%zu,\"recorded\":[",
		buckets->start, buckets->end, buckets->start >> buckets->shift << buckets->shift,
		UINT64_C(1) << buckets->shift, (double)buckets->coarse_ns / NS_PER_SEC,
		buckets->files);
	write_recorded(out, buckets);
	fputs("],\"runs\":[", out);
	write_runs(out, buckets, samples);
	fputs("]}", out);
}
