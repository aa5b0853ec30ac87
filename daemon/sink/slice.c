// SPDX-License-Identifier: Apache-2.0
#include "sink/slice.h"

#include "model/labels.h"
#include "model/meta_labels.h"
#include "sink/kind.h"

#define LEAST_SPREAD_MS 1000
#define SAMPLE_SIZE                                                                  \
	384 /* in a request, with its part of the tables; few average more than half \
	     */

static pair_list all_labels(const struct batch *batch, size_t offset,
			    const struct sink_config *sink)
{
	enum profile_type type = batch->type;
	pair_list labels = { 0 };

	pairs_set(&labels, PROFILE_LABEL_SERVICE, sink->fallback_service ?: PROFILE_NO_SERVICE);
	pairs_merge(&labels, &batch_series(batch, offset)->labels);
	pairs_merge(&labels, &sink->labels);
	if (type != TYPE_CPU)
		pairs_set(&labels, PROFILE_LABEL_TYPE, profile_types[type].series);
	return labels;
}

static bool is_essential(const struct sink_config *sink, const char *name)
{
	static const char *const names[] = {
		PROFILE_LABEL_SERVICE, PROFILE_LABEL_TYPE, PROFILE_LABEL_CAUSE, PROFILE_LABEL_HOST,
		LABEL_CLUSTER,	       LABEL_NODE,	   LABEL_NAMESPACE,	LABEL_POD,
		LABEL_CONTAINER,       PROFILE_LABEL_IDLE, PROFILE_LABEL_HEAP
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return true;
	}
	return pairs_get(&sink->labels, name);
}

/* Over the limit, our optional labels are dropped first, then the rest from Z to A. */
pair_list slice_labels(const struct slice *slice, size_t offset, const struct sink_config *sink)
{
	static const char *const optional[] = { "replicaset",	      LABEL_POD_UID,
						LABEL_CONTAINER_ID,   LABEL_IMAGE,
						PROFILE_LABEL_SOURCE, LABEL_UNIT };
	size_t limit = slice->label_limit ?: SIZE_MAX;
	pair_list labels = all_labels(slice->batch, offset, sink);

	for (size_t i = 0; i < ARRAY_SIZE(optional) && labels.len > limit; i++) {
		if (!is_essential(sink, optional[i]))
			pairs_set(&labels, optional[i], NULL);
	}
	for (size_t i = labels.len; labels.len > limit && i--;) {
		if (!is_essential(sink, labels.at[i].name))
			vec_remove(&labels, i);
	}
	return labels;
}

pair_list slice_shared_labels(const struct slice *slice, const struct sink_config *sink)
{
	const struct series *series = batch_series(slice->batch, slice->first);
	pair_list shared = slice_labels(slice, slice->first, sink);

	for (; series->end < slice->end; series++) {
		pair_list next = slice_labels(slice, series->end, sink);

		for (size_t i = shared.len; i--;) {
			if (strcmp(pairs_get(&next, shared.at[i].name) ?: "", shared.at[i].value) !=
			    0)
				vec_remove(&shared, i);
		}
		vec_free(&next);
	}
	return shared;
}

void slice_explain_dropped_labels(const struct slice *slice, const struct sink_config *sink,
				  struct error *text)
{
	pair_list all = all_labels(slice->batch, slice->first, sink);
	pair_list kept = slice_labels(slice, slice->first, sink);
	struct error names = { "" };

	vec_for_each(label, &all) {
		struct error before = names;

		if (!pairs_get(&kept, label->name))
			fail(&names, "%s %s", before.text, label->name);
	}
	if (names.text[0])
		fail(text,
		     "%s has more labels than the server takes (drop some by a rule), so it goes without:%s",
		     pairs_get(&all, PROFILE_LABEL_SERVICE), names.text);
	vec_free(&all);
	vec_free(&kept);
}

/* Whether another series of the batch may reach the server with the same labels as @series. */
static bool may_merge(const struct slice *slice, const struct series *series,
		      const pair_list *overrides)
{
	vec_for_each(label, overrides) {
		if (pairs_get(&series->labels, label->name))
			return true;
	}
	return slice->label_limit;
}

/*
 * Whether @series and the next one may share a request. That depends on the batch and the config
 * alone, and not on what has been sent. So they must begin in the same block of offsets, and a
 * block is small enough that its series seldom need a second request.
 */
static bool joins_next(const struct slice *slice, const struct sink_config *sink,
		       const struct series *series)
{
	size_t block = MAX(MIN(sink->max_samples / 2, sink->max_request_size / SAMPLE_SIZE), 1);
	size_t index = series - slice->batch->series.at + 1;
	const struct series *next = series + 1;

	return index < slice->batch->series.len && index % MAX(sink->series_per_request, 1) &&
	       series->first / block == next->first / block && next->end - next->first <= block &&
	       !may_merge(slice, series, &sink->labels) && !may_merge(slice, next, &sink->labels) &&
	       (!sink->kind->may_join || sink->kind->may_join(&series->labels, &next->labels));
}

/* Only whole series are joined, since a part of one needs a millisecond of its own. */
void slice_cut(struct slice *slice, const struct sink_config *sink, size_t max_samples, bool singly)
{
	const struct series *last = batch_series(slice->batch, slice->first);
	size_t end = MIN(slice->end, slice->first + max_samples);

	singly |= slice->first != last->first;
	while (!singly && joins_next(slice, sink, last) && last[1].end <= end)
		last++;
	slice->end = MIN(end, last->end);
}

/* The offset of the first series that may share a request with the slice's first. */
static size_t first_joined(const struct slice *slice, const struct sink_config *sink)
{
	const struct series *series = batch_series(slice->batch, slice->first);

	while (series->first && joins_next(slice, sink, series - 1))
		series--;
	return series->first;
}

static uint64_t delay_of(const struct slice *slice, const pair_list *overrides,
			 const struct sink_config *server)
{
	const struct batch *batch = slice->batch;
	uint64_t spread = MAX(batch->tables->duration_nanos / (int64_t)NS_PER_MS, LEAST_SPREAD_MS);
	struct series among = { .end = batch->sample_count };
	size_t rank, count;

	if (!slice->first || slice->first == batch->sample_count)
		return 0;
	if (!may_merge(slice, batch_series(batch, slice->first), overrides))
		among = *batch_series(batch, slice->first);
	rank = slice->first - among.first;
	count = among.end - among.first;
	if (!rank && server)
		return first_joined(slice, server) % NS_PER_MS;
	/* The nanoseconds tell apart slices that have to share a millisecond. */
	return (count > spread ? howmany(rank * spread, count) : rank) * NS_PER_MS +
	       slice->first % NS_PER_MS;
}

int64_t slice_time(const struct slice *slice, const pair_list *overrides,
		   const struct sink_config *server)
{
	uint64_t start = (uint64_t)slice->batch->tables->time_nanos ?: clock_ns(CLOCK_REALTIME);

	return (int64_t)(start + delay_of(slice, overrides, server));
}
