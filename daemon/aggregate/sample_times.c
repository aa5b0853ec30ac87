// SPDX-License-Identifier: Apache-2.0
#include "aggregate/sample_times.h"

#define ONE_SECOND (UINT32_C(1) << 31)
#define ENTRIES_MAX 800000 /* their labels take 10 MB of a file, before compression */
#define LEVELS 99 /* of a share; more would only make files larger */

/* Once half of the room that is left has been used, entries span eight times as long. */
static uint32_t step_of(const struct sample_times *times)
{
	size_t limit = MIN(times->limit ?: ENTRIES_MAX, ENTRIES_MAX);
	uint32_t step = 1;

	for (size_t left = limit / 2; times->entries.len + left >= limit && step < 1 << 24;
	     left /= 2)
		step *= 8;
	return step;
}

static void add_entry(struct sample_times *times, uint32_t *newest, struct time_entry entry)
{
	struct time_entry *last = *newest ? &times->entries.at[*newest - 1] : NULL;

	if (last && last->second == entry.second && last->length == entry.length) {
		last->weight += entry.weight;
		return;
	}
	entry.previous = *newest;
	vec_push(&times->entries, entry);
	*newest = times->entries.len;
}

/* Adds the part of @added that lies in @length seconds from @second. */
static void add_part(struct sample_times *times, uint32_t *newest, struct timed_weight added,
		     uint32_t second, uint32_t length)
{
	uint64_t start = MAX(added.start_ns, second * NS_PER_SEC);
	uint64_t end = MIN(added.end_ns, (second + length) * NS_PER_SEC);
	double weight = (double)added.weight * (double)(end - start) /
			(double)(added.end_ns - added.start_ns);

	if (start < end)
		add_entry(times, newest, (struct time_entry){ 0, second, length, (float)weight });
}

void sample_times_add(struct sample_times *times, uint32_t sample, uint64_t before,
		      struct timed_weight added)
{
	uint32_t first = added.start_ns / NS_PER_SEC, last = added.end_ns / NS_PER_SEC;
	uint32_t *newest, step;

	while (times->newest.len <= sample)
		vec_push(&times->newest, 0);
	newest = &times->newest.at[sample];
	if (first == last && (!*newest || *newest == (ONE_SECOND | first))) {
		*newest = ONE_SECOND | first;
		return;
	}
	if (*newest & ONE_SECOND) {
		struct time_entry only = { 0, *newest & ~ONE_SECOND, 1, (float)before };

		*newest = 0;
		add_entry(times, newest, only);
	}
	step = step_of(times);
	if (step > 1 || first == last) {
		first -= first % step;
		add_entry(times, newest,
			  (struct time_entry){ 0, first, last - last % step + step - first,
					       (float)added.weight });
		return;
	}
	add_part(times, newest, added, first, 1);
	add_part(times, newest, added, first + 1, last - first - 1);
	add_part(times, newest, added, last, 1);
}

static int compare_changes(const void *left, const void *right)
{
	return compare_u64(((const struct rate_change *)left)->second,
			   ((const struct rate_change *)right)->second);
}

/* Leaves in each change the rate from its second on. Returns the highest rate. */
static double sum_changes(struct time_runs *out)
{
	double rate = 0, highest = 0;
	int32_t entries = 0;

	vec_sort(&out->changes, compare_changes);
	for (size_t i = 0; i < out->changes.len; i++) {
		struct rate_change *change = &out->changes.at[i];

		entries += change->entries;
		rate += change->rate;
		change->entries = entries;
		change->rate = rate;
		if (i + 1 < out->changes.len && change[1].second > change->second)
			highest = MAX(highest, rate);
	}
	return highest;
}

static void add_run(struct time_runs *out, struct time_run run)
{
	struct time_run *last = out->runs.len ? &out->runs.at[out->runs.len - 1] : NULL;

	if (last && last->second + last->length == run.second && last->share == run.share) {
		run = (struct time_run){ last->second, last->length + run.length, run.share };
		out->runs.len--;
	}
	for (; run.length > 0; run.second += TIME_RUN_LENGTH_MAX, run.length -= TIME_RUN_LENGTH_MAX)
		vec_push(&out->runs,
			 { run.second, MIN(run.length, TIME_RUN_LENGTH_MAX), run.share });
}

void sample_times_get(const struct sample_times *times, uint32_t sample, uint32_t end, double unit,
		      struct time_runs *out)
{
	uint32_t newest = sample < times->newest.len ? times->newest.at[sample] : 0;
	double highest;

	out->runs.len = out->changes.len = 0;
	if (newest & ONE_SECOND) {
		vec_push(&out->runs, { MIN(newest & ~ONE_SECOND, end - 1), 1, 1 });
		return;
	}
	for (; newest; newest = times->entries.at[newest - 1].previous) {
		const struct time_entry *entry = &times->entries.at[newest - 1];
		uint32_t from = MIN(entry->second, end - 1);
		uint32_t to = MIN(entry->second + entry->length, end);
		double rate = (double)entry->weight / (to - from);

		vec_push(&out->changes, { from, 1, rate });
		vec_push(&out->changes, { to, -1, -rate });
	}
	highest = sum_changes(out);
	/* A coarse entry may have less than a tick in each second. */
	unit = MAX(step_of(times) == 1 ? unit : 0, highest / LEVELS);
	for (size_t i = 0; unit > 0 && i + 1 < out->changes.len; i++) {
		const struct rate_change *change = &out->changes.at[i];
		int64_t share = (int64_t)MIN(change->rate / unit + 0.5, LEVELS);

		if (change->entries && change[1].second > change->second)
			add_run(out, (struct time_run){ change->second,
							change[1].second - change->second,
							MAX(share, 1) });
	}
}

void sample_times_free(struct sample_times *times)
{
	vec_free(&times->newest);
	vec_free(&times->entries);
}

void time_runs_free(struct time_runs *runs)
{
	vec_free(&runs->runs);
	vec_free(&runs->changes);
}
