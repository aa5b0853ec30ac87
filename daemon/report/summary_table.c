// SPDX-License-Identifier: Apache-2.0
/* Reads a summary: second by second, and as a table of buckets. */
#include "report/summary_files.h"

/* Consecutive intervals' times come from two clocks, and names round them, so they never meet. */
#define GAP_MIN_NS (50 * NS_PER_MS)
#define NO_PLACE UINT32_MAX

struct span {
	uint64_t start, end;
};

struct scan {
	const struct summary *summary;
	struct summary_window window;
	VEC(const struct summary_entry *) open; /* those that reach into the window */
	uint32_t *places; /* by group: its index in the window, if that has it */
	VEC(struct span) covered; /* in nanoseconds, in order and apart */
	size_t next_covered;
};

static int compare_entries(const void *left, const void *right)
{
	return compare_u64((*(const struct summary_entry *const *)left)->first,
			   (*(const struct summary_entry *const *)right)->first);
}

static int compare_spans(const void *left, const void *right)
{
	return compare_u64(((const struct span *)left)->start, ((const struct span *)right)->start);
}

static struct span seconds_of(const struct summary *summary, struct time_range range)
{
	uint64_t until = range.until ?: summary->state.time.until;

	return (struct span){ (range.since ?: summary->state.time.since) / NS_PER_SEC,
			      until / NS_PER_SEC + (until % NS_PER_SEC > 0) };
}

static void find_covered(struct scan *scan, struct span range)
{
	size_t kept = 0;

	vec_for_each(entry, &scan->summary->entries) {
		if ((*entry)->end > range.start && (*entry)->first < range.end)
			vec_push(&scan->covered, { (*entry)->start_ns, (*entry)->end_ns });
	}
	vec_sort(&scan->covered, compare_spans);
	vec_for_each(span, &scan->covered) {
		struct span *last = kept ? &scan->covered.at[kept - 1] : NULL;

		if (last && span->start <= last->end + GAP_MIN_NS)
			last->end = MAX(last->end, span->end);
		else
			scan->covered.at[kept++] = *span;
	}
	scan->covered.len = kept;
}

static void fill_covered(struct scan *scan)
{
	struct summary_window *window = &scan->window;

	for (size_t i = 0; i < window->length; i++) {
		uint64_t start = (window->start + i) * NS_PER_SEC, end = start + NS_PER_SEC, ns = 0;
		const struct span *spans = scan->covered.at;

		while (scan->next_covered < scan->covered.len &&
		       spans[scan->next_covered].end <= start)
			scan->next_covered++;
		for (size_t j = scan->next_covered; j < scan->covered.len && spans[j].start < end;
		     j++)
			ns += MIN(spans[j].end, end) - MAX(spans[j].start, start);
		window->covered[i] = (double)ns / NS_PER_SEC;
	}
}

static struct summary_seconds *seconds_for(struct scan *scan, uint32_t group)
{
	struct summary_window *window = &scan->window;
	uint32_t *place = &scan->places[group];

	if (*place >= window->groups.len || window->groups.at[*place].group != group) {
		*place = window->groups.len;
		vec_push(&window->groups, { .group = group });
	}
	return &window->groups.at[*place];
}

static double length_of(const struct summary_entry *entry)
{
	return (double)(entry->end_ns - entry->start_ns) / NS_PER_SEC;
}

static void fill_window(struct scan *scan)
{
	struct summary_window *window = &scan->window;
	uint64_t end = window->start + window->length;
	size_t kept = 0;

	fill_covered(scan);
	window->groups.len = 0;
	for (size_t i = 0; i < scan->open.len; i++) {
		const struct summary_entry *entry = scan->open.at[i];

		for (size_t j = 0; j < entry->row_count; j++) {
			const struct summary_row *row = &entry->rows[j];
			struct summary_seconds *seconds = seconds_for(scan, row->group);

			if (row->is_coarse)
				seconds->coarse_seconds =
					MAX(seconds->coarse_seconds, length_of(entry));
			summary_row_add(entry, row, window->start, end, seconds->values);
		}
		if (entry->end > end)
			scan->open.at[kept++] = entry;
	}
	scan->open.len = kept;
	for (size_t i = 0; scan->summary->state.is_gauge && i < window->length; i++) {
		if (window->covered[i] <= 0 || window->covered[i] >= 1)
			continue;
		vec_for_each(seconds, &window->groups)
			seconds->values[i] /= window->covered[i];
	}
}

void summary_scan(struct summary *summary, struct time_range range,
		  void (*visit)(const struct summary_window *window, void *context), void *context)
{
	struct span left = seconds_of(summary, range);
	struct scan scan = { .summary = summary };
	const struct summary_entry **entries;
	size_t next = 0, count = summary->entries.len;

	if (!summary->is_sorted)
		vec_sort(&summary->entries, compare_entries);
	summary->is_sorted = true;
	entries = summary->entries.at;
	scan.places = xzalloc((summary->groups.len + 1) * sizeof(*scan.places));
	find_covered(&scan, left);
	while (scan.open.len || next < count) {
		if (!scan.open.len)
			left.start = MAX(left.start, entries[next]->first);
		if (left.start >= left.end)
			break;
		scan.window.start = left.start;
		scan.window.length = MIN(left.end - left.start, SUMMARY_WINDOW);
		for (; next < count && entries[next]->first < left.start + scan.window.length;
		     next++) {
			if (entries[next]->end > left.start)
				vec_push(&scan.open, entries[next]);
		}
		if (!scan.open.len)
			continue;
		fill_window(&scan);
		visit(&scan.window, context);
		left.start += scan.window.length;
	}
	free(scan.places);
	vec_free(&scan.open);
	vec_free(&scan.covered);
	vec_free(&scan.window.groups);
}

struct filling {
	struct summary_table *table;
	bool is_gauge;
	uint32_t *places; /* by group: its index among the table's series, or NO_PLACE */
};

static int compare_series(const void *left, const void *right, void *context)
{
	const struct summary_series *a = left, *b = right;
	const struct summary *summary = context;
	int order = (a->total < b->total) - (a->total > b->total);

	for (size_t key = 0; !order && key < summary->state.keys; key++)
		order = strcmp(summary_label(summary, a->group, key),
			       summary_label(summary, b->group, key));
	return order;
}

/* Lists every group that has a value in the table's time, the largest first. */
static void rank_groups(struct summary *summary, struct summary_table *table)
{
	double *totals = xzalloc((summary->groups.len + 1) * sizeof(double)), all = 0, coarse = 0;

	for (size_t i = 0; i < summary->entries.len; i++) {
		const struct summary_entry *entry = summary->entries.at[i];

		for (size_t j = 0; entry->end > table->start && j < entry->row_count; j++) {
			const struct summary_row *row = &entry->rows[j];
			double sum = summary_row_add(entry, row, table->start, table->end, NULL);

			totals[row->group] += sum;
			all += sum;
			if (!row->is_coarse || sum <= 0)
				continue;
			coarse += sum;
			table->coarse_seconds = MAX(table->coarse_seconds, length_of(entry));
		}
	}
	table->coarse_share = all > 0 ? coarse / all : 0;
	for (uint32_t group = 0; group < summary->groups.len; group++) {
		if (totals[group] > 0)
			vec_push(&table->series, { .group = group, .total = totals[group] });
	}
	if (table->series.len)
		qsort_r(table->series.at, table->series.len, sizeof(struct summary_series),
			compare_series, summary);
	free(totals);
}

static void keep_series(struct summary_table *table, const struct summary_query *query)
{
	size_t kept = 0;

	for (size_t i = 0; i < table->series.len; i++) {
		bool is_kept = i < query->series;

		for (size_t j = 0; j < query->pinned_count; j++)
			is_kept |= query->pinned[j] == table->series.at[i].group;
		if (is_kept)
			table->series.at[kept++] = table->series.at[i];
	}
	table->rest_groups = table->series.len - kept;
	table->series.len = kept;
}

static void add_seconds(const struct filling *filling, struct summary_series *series,
			const struct summary_window *window, const double *values)
{
	const struct summary_table *table = filling->table;
	uint64_t offset = window->start - table->start;

	for (size_t i = 0, bucket = offset / table->step; i < window->length; bucket++) {
		size_t end = MIN(window->length, (bucket + 1) * table->step - offset);
		double sum = 0, peak = series->peaks[bucket];

		for (; i < end; i++) {
			sum += filling->is_gauge ? values[i] * window->covered[i] : values[i];
			peak = MAX(peak, values[i]);
		}
		series->values[bucket] += sum;
		series->peaks[bucket] = peak;
	}
}

static void add_window(const struct summary_window *window, void *context)
{
	double rest[SUMMARY_WINDOW] = { 0 }, all[SUMMARY_WINDOW] = { 0 };
	const struct filling *filling = context;
	struct summary_table *table = filling->table;

	for (size_t i = 0; i < window->length; i++) {
		table->covered[(window->start + i - table->start) / table->step] +=
			window->covered[i];
		table->covered_total += window->covered[i];
	}
	vec_for_each(seconds, &window->groups) {
		uint32_t place = filling->places[seconds->group];

		for (size_t i = 0; i < SUMMARY_WINDOW; i++)
			all[i] += seconds->values[i];
		if (place != NO_PLACE) {
			add_seconds(filling, &table->series.at[place], window, seconds->values);
			continue;
		}
		for (size_t i = 0; i < SUMMARY_WINDOW; i++)
			rest[i] += seconds->values[i];
	}
	add_seconds(filling, &table->rest, window, rest);
	add_seconds(filling, &table->all, window, all);
}

static void begin_series(struct summary_table *table, struct summary_series *series)
{
	series->values = arena_alloc(&table->arena, table->buckets * sizeof(double));
	series->peaks = arena_alloc(&table->arena, table->buckets * sizeof(double));
}

static void finish_series(const struct filling *filling, struct summary_series *series)
{
	const struct summary_table *table = filling->table;

	series->total = 0;
	for (size_t i = 0; i < table->buckets; i++) {
		series->total += series->values[i];
		if (filling->is_gauge && table->covered[i] > 0)
			series->values[i] /= table->covered[i];
	}
	if (filling->is_gauge && table->covered_total > 0)
		series->total /= table->covered_total;
}

void summary_table(struct summary *summary, struct summary_query query, struct summary_table *table)
{
	struct span range = seconds_of(summary, query.range);
	struct filling filling = { table, summary->state.is_gauge, NULL };

	*table = (struct summary_table){ .start = range.start, .end = range.start, .step = 1 };
	if (!range.start || range.start >= range.end || !query.buckets)
		return;
	table->end = range.end;
	table->step = MAX((range.end - range.start - 1) / query.buckets + 1, query.step);
	table->buckets = howmany(range.end - range.start, table->step);
	table->covered = arena_alloc(&table->arena, table->buckets * sizeof(double));
	rank_groups(summary, table);
	keep_series(table, &query);
	filling.places = xreallocarray(NULL, summary->groups.len + 1, sizeof(uint32_t));
	memset(filling.places, 0xff, summary->groups.len * sizeof(uint32_t));
	for (uint32_t i = 0; i < table->series.len; i++) {
		filling.places[table->series.at[i].group] = i;
		begin_series(table, &table->series.at[i]);
	}
	begin_series(table, &table->rest);
	begin_series(table, &table->all);
	summary_scan(summary, query.range, add_window, &filling);
	vec_for_each(series, &table->series)
		finish_series(&filling, series);
	finish_series(&filling, &table->rest);
	finish_series(&filling, &table->all);
	free(filling.places);
}

void summary_table_free(struct summary_table *table)
{
	vec_free(&table->series);
	arena_free(&table->arena);
}
