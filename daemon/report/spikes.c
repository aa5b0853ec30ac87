// SPDX-License-Identifier: Apache-2.0
#include "report/spikes.h"

#include <math.h>

#include "pprof/value.h"

#define BLOCK_SECONDS 3600 /* that share a usual level */
#define LONG_SECONDS 20 /* a spike of this length is searched for spikes of its own */
#define GROUP_SPIKES 3 /* that a group may list before other groups' smaller ones */
#define SPIKES_KEPT 100000 /* before the small ones are dropped */

/* In standard deviations: a second that may be part of a spike, or must be, and a whole spike. */
#define RAISED 2
#define WELL_RAISED 4
#define SIGNIFICANT 6

#define DEVIATIONS_PER_MAD 1.4826 /* in a normal distribution */

/*
 * A few ticks vary as a Poisson count does, and their median deviation may still be 0. More may be
 * far steadier, since a timer is regular; but it takes enough measurements to be sure of that.
 */
#define POISSON_TICKS_MIN 2
#define POISSON_TICKS_MAX 4
#define POISSON_TICKS_MAX_UNSURE 25
#define MEASUREMENTS_SURE 20

/* However steady a group is, its peak must exceed its usual level by these to matter. */
#define RISE_OF_USUAL 0.1
#define RISE_SECONDS 0.05 /* for a time */
#define RISE_OF_ALL 0.01 /* of all groups' mean, for any other unit */

struct point {
	uint32_t at; /* an index into the block's seconds */
	float value;
};

/* A group's seconds in the block, without its zeros, since most processes are idle or gone. */
struct track {
	VEC(struct point) points;
	double highest, coarse_seconds;
};

struct second {
	uint64_t time;
	double covered, all;
	double explained; /* the part of @all that groups' spikes have as their extra */
};

/* What is ordinary for one group in the block, or in one long spike. */
struct baseline {
	uint32_t group;
	size_t first, end; /* the block's seconds that it is taken from and holds for */
	bool is_inner; /* those are a spike's */
	double usual;
	double spread; /* the deviation of its seconds, as measured */
	double sampling; /* the least deviation that sampling gives one second */
	double coarse_seconds; /* how many seconds may share one measurement; at least 1 */
};

struct finder {
	const struct summary_state *state;
	spike_list *spikes;
	size_t limit;
	uint64_t end;
	VEC(struct second) seconds; /* of the block: those that have a file */
	struct track *tracks; /* by group */
	VEC(double) values, scratch;
	VEC(struct baseline) inner; /* that have yet to be searched */
	double least_rise;
};

/* Hoare's selection, which reorders @values. Sorting them would take most of a week's scan. */
static double median(double *values, size_t count)
{
	long low = 0, high = (long)count - 1, middle = high / 2;

	while (low < high) {
		double pivot = values[middle];
		long left = low, right = high;

		while (left <= right) {
			double swapped;

			while (values[left] < pivot)
				left++;
			while (values[right] > pivot)
				right--;
			if (left > right)
				break;
			swapped = values[left];
			values[left++] = values[right];
			values[right--] = swapped;
		}
		low = right < middle ? left : low;
		high = middle < left ? right : high;
	}
	return values[middle];
}

/* Returns false if too few seconds are whole. */
static bool measure(struct finder *finder, struct baseline *baseline)
{
	double tick = finder->state->sample_weight, most, *whole = finder->scratch.at;
	size_t count = 0;

	for (size_t i = baseline->first; i < baseline->end; i++) {
		if (finder->seconds.at[i].covered >= 1)
			whole[count++] = finder->values.at[i];
	}
	if (count < SPIKE_SECONDS_MIN)
		return false;
	baseline->usual = median(whole, count);
	for (size_t i = 0; i < count; i++)
		whole[i] = fabs(whole[i] - baseline->usual);
	baseline->spread = DEVIATIONS_PER_MAD * median(whole, count);
	most = (double)count >= MEASUREMENTS_SURE * baseline->coarse_seconds
		       ? POISSON_TICKS_MAX
		       : POISSON_TICKS_MAX_UNSURE;
	baseline->sampling =
		sqrt(tick * MIN(MAX(baseline->usual, POISSON_TICKS_MIN * tick), most * tick));
	return true;
}

/* The standard deviation of the sum of @seconds. */
static double deviation(const struct baseline *baseline, double seconds)
{
	return MAX(baseline->spread * sqrt(seconds * MIN(seconds, baseline->coarse_seconds)),
		   baseline->sampling * sqrt(seconds));
}

static double deviation_of_second(const struct baseline *baseline)
{
	return MAX(baseline->spread, baseline->sampling / sqrt(baseline->coarse_seconds));
}

static double excess(const struct finder *finder, const struct baseline *baseline, size_t at)
{
	return finder->values.at[at] - baseline->usual;
}

/* Joins the halves of a spike that two blocks share. */
static void add_spike(struct finder *finder, const struct spike *spike)
{
	for (size_t i = 0; spike->start == finder->seconds.at->time && i < finder->spikes->len;
	     i++) {
		struct spike *before = &finder->spikes->at[i];

		if (before->group != spike->group || before->end != spike->start)
			continue;
		before->end = spike->end;
		before->total += spike->total;
		before->extra += spike->extra;
		before->peak = MAX(before->peak, spike->peak);
		return;
	}
	vec_push(finder->spikes, *spike);
}

/* Judges the raised seconds from @first to @last, less any at the ends that chance put there. */
static void judge_run(struct finder *finder, const struct baseline *baseline, size_t first,
		      size_t last)
{
	struct spike spike = { .group = baseline->group, .usual = baseline->usual };
	struct second *seconds = finder->seconds.at;
	double sum = 0, explained = 0, edge;

	for (size_t i = first; i <= last; i++)
		sum += excess(finder, baseline, i);
	edge = MIN(WELL_RAISED * deviation_of_second(baseline),
		   sum / (double)(last - first + 1) / 4);
	while (first < last && excess(finder, baseline, first) <= edge)
		first++;
	while (first < last && excess(finder, baseline, last) <= edge)
		last--;
	for (size_t i = first; i <= last; i++) {
		spike.total += finder->values.at[i];
		spike.extra += excess(finder, baseline, i);
		spike.peak = MAX(spike.peak, finder->values.at[i]);
		explained += seconds[i].explained;
	}
	if (spike.extra <= SIGNIFICANT * deviation(baseline, (double)(last - first + 1)) ||
	    spike.peak - spike.usual < MAX(RISE_OF_USUAL * spike.usual, finder->least_rise) ||
	    (spike.group == SPIKE_ALL && explained >= spike.extra / 2))
		return;
	for (size_t i = first; i <= last && !baseline->is_inner; i++)
		seconds[i].explained += excess(finder, baseline, i);
	spike.start = seconds[first].time;
	spike.end = seconds[last].time + 1;
	add_spike(finder, &spike);
	if (!baseline->is_inner && last + 1 - first >= LONG_SECONDS)
		vec_push(&finder->inner, { .group = baseline->group,
					   .first = first,
					   .end = last + 1,
					   .is_inner = true,
					   .coarse_seconds = baseline->coarse_seconds });
}

/* Looks in finder.values. A run outlasts a dip of a second, or of a tenth of its length so far. */
static void find_runs(struct finder *finder, struct baseline baseline)
{
	const struct second *seconds = finder->seconds.at;
	size_t first = SIZE_MAX, last = 0;
	double raised;

	if (!measure(finder, &baseline))
		return;
	raised = MAX(RAISED * deviation_of_second(&baseline),
		     MAX(RISE_OF_USUAL * baseline.usual, finder->least_rise) / 4);
	for (size_t i = baseline.first; i < baseline.end; i++) {
		if (excess(finder, &baseline, i) <= raised)
			continue;
		if (first != SIZE_MAX &&
		    seconds[i].time - seconds[last].time - 1 > MAX((last - first) / 10, 1)) {
			judge_run(finder, &baseline, first, last);
			first = SIZE_MAX;
		}
		first = MIN(first, i);
		last = i;
	}
	if (first != SIZE_MAX)
		judge_run(finder, &baseline, first, last);
}

static void search_group(struct finder *finder, uint32_t group, double coarse_seconds)
{
	find_runs(finder, (struct baseline){ .group = group,
					     .end = finder->seconds.len,
					     .coarse_seconds = MAX(coarse_seconds, 1) });
	while (finder->inner.len)
		find_runs(finder, finder->inner.at[--finder->inner.len]);
}

static int compare_extras(const void *left, const void *right)
{
	const struct spike *a = left, *b = right;

	return (a->extra < b->extra) - (a->extra > b->extra)
		       ?: compare_u64(b->start, a->start)
			  ?: compare_u64(a->group, b->group);
}

static void keep_largest(struct finder *finder)
{
	size_t groups = finder->state->groups, kept = 0;
	size_t *counts = xzalloc((groups + 1) * sizeof(*counts));
	spike_list *spikes = finder->spikes, further = { 0 };

	vec_sort(spikes, compare_extras);
	vec_for_each(spike, spikes) {
		if (counts[MIN(spike->group, groups)]++ < GROUP_SPIKES)
			spikes->at[kept++] = *spike;
		else
			vec_push(&further, *spike);
	}
	spikes->len = kept;
	vec_append(spikes, further.at, further.len);
	spikes->len = MIN(spikes->len, finder->limit);
	vec_sort(spikes, compare_extras);
	vec_free(&further);
	free(counts);
}

static double least_rise(const struct finder *finder)
{
	uint64_t unit_ns = value_unit_ns(finder->state->unit);
	double sum = 0;

	if (unit_ns)
		return RISE_SECONDS * NS_PER_SEC / (double)unit_ns;
	vec_for_each(second, &finder->seconds)
		sum += second->all;
	return RISE_OF_ALL * sum / (double)finder->seconds.len;
}

static void finish_block(struct finder *finder)
{
	size_t count = finder->seconds.len, active = 0;
	double coarse_seconds = 0;

	vec_reserve(&finder->values, count);
	vec_reserve(&finder->scratch, count);
	finder->least_rise = least_rise(finder);
	for (uint32_t group = 0; group < finder->state->groups; group++) {
		struct track *track = &finder->tracks[group];

		active += track->points.len > 0;
		coarse_seconds = MAX(coarse_seconds, track->coarse_seconds);
		if (track->points.len && track->highest >= finder->least_rise) {
			memset(finder->values.at, 0, count * sizeof(double));
			vec_for_each(point, &track->points)
				finder->values.at[point->at] = point->value;
			search_group(finder, group, track->coarse_seconds);
		}
		vec_free(&track->points);
		track->highest = track->coarse_seconds = 0;
	}
	for (size_t i = 0; i < count; i++)
		finder->values.at[i] = finder->seconds.at[i].all;
	if (active > 1)
		search_group(finder, SPIKE_ALL, coarse_seconds);
	finder->seconds.len = 0;
	if (finder->spikes->len > SPIKES_KEPT)
		keep_largest(finder);
}

static void add_window(const struct summary_window *window, void *context)
{
	struct finder *finder = context;
	uint32_t places[SUMMARY_WINDOW];

	if (finder->seconds.len >= BLOCK_SECONDS &&
	    finder->end - window->start >= BLOCK_SECONDS / 2)
		finish_block(finder);
	for (size_t i = 0; i < window->length; i++) {
		places[i] = finder->seconds.len;
		if (window->covered[i] > 0)
			vec_push(&finder->seconds,
				 { .time = window->start + i, .covered = window->covered[i] });
	}
	vec_for_each(seconds, &window->groups) {
		struct track *track = &finder->tracks[seconds->group];

		track->coarse_seconds = MAX(track->coarse_seconds, seconds->coarse_seconds);
		for (size_t i = 0; i < window->length; i++) {
			if (seconds->values[i] <= 0 || window->covered[i] <= 0)
				continue;
			vec_push(&track->points, { places[i], (float)seconds->values[i] });
			track->highest = MAX(track->highest, seconds->values[i]);
			finder->seconds.at[places[i]].all += seconds->values[i];
		}
	}
}

void spikes_find(struct summary *summary, struct time_range range, size_t limit, spike_list *spikes)
{
	const struct summary_state *state = summary_state(summary);
	struct finder finder = { .state = state, .spikes = spikes, .limit = limit };

	finder.end = howmany(MIN(range.until ?: UINT64_MAX, state->time.until), NS_PER_SEC);
	finder.tracks = xzalloc((state->groups + 1) * sizeof(*finder.tracks));
	summary_scan(summary, range, add_window, &finder);
	if (finder.seconds.len)
		finish_block(&finder);
	for (size_t i = 0; state->is_gauge && i < spikes->len; i++) {
		spikes->at[i].total /= (double)(spikes->at[i].end - spikes->at[i].start);
		spikes->at[i].extra /= (double)(spikes->at[i].end - spikes->at[i].start);
	}
	keep_largest(&finder);
	free(finder.tracks);
	vec_free(&finder.seconds);
	vec_free(&finder.values);
	vec_free(&finder.scratch);
	vec_free(&finder.inner);
}
