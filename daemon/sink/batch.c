// SPDX-License-Identifier: Apache-2.0
#include "sink/batch.h"

#include "base/table.h"
#include "model/labels.h"
#include "model/meta_labels.h"
#include "pprof/import.h"
#include "sink/kind.h"

#define LEAST_SPREAD_MS 1000

static bool is_per_sample(const char *key)
{
	return !strcmp(key, PROFILE_LABEL_PROCESS) || !strcmp(key, PROFILE_LABEL_THREAD) ||
	       !strcmp(key, PROFILE_LABEL_SPAN) || !strcmp(key, PROFILE_LABEL_TRACE) ||
	       !strcmp(key, PROFILE_LABEL_EXECUTABLE);
}

static void read_series(const Pprof__Profile *message, const Pprof__Sample *sample,
			pair_list *labels, packed_pairs *key)
{
	labels->len = key->len = 0;
	for (size_t i = 0; i < sample->n_label; i++) {
		const char *name = message->string_table[sample->label[i]->key];

		if (*name && !is_per_sample(name))
			pairs_set(labels, name, message->string_table[sample->label[i]->str]);
	}
	vec_for_each(label, labels) {
		vec_append(key, label->name, strlen(label->name) + 1);
		vec_append(key, label->value, strlen(label->value) + 1);
	}
	vec_push(key, '\0');
}

/* Leaves each series' number of samples in its @end. */
static void find_series(struct batch *batch, struct series **series_of)
{
	struct table index = { 0 };
	pair_list labels = { 0 };
	packed_pairs key = { 0 };

	for (size_t i = 0; i < batch->message->n_sample; i++) {
		struct series *series;

		read_series(batch->message, batch->message->sample[i], &labels, &key);
		series = table_get(&index, key.at, key.len);
		if (!series) {
			series = arena_alloc(&batch->arena, sizeof(*series));
			vec_append(&series->labels, labels.at, labels.len);
			table_put(&index, arena_copy(&batch->arena, key.at, key.len), key.len,
				  series);
			vec_push(&batch->series, series);
		}
		series->end++;
		series_of[i] = series;
	}
	table_free(&index);
	vec_free(&labels);
	vec_free(&key);
}

void batch_init(struct batch *batch, Pprof__Profile *message)
{
	struct series **series_of = xreallocarray(NULL, message->n_sample, sizeof(void *));
	Pprof__Sample **ordered = arena_alloc(&batch->arena, message->n_sample * sizeof(void *));
	size_t start = 0;

	batch->message = message;
	find_series(batch, series_of);
	vec_for_each(series, &batch->series) {
		size_t count = (*series)->end;

		(*series)->first = (*series)->end = start;
		start += count;
	}
	for (size_t i = 0; i < message->n_sample; i++)
		ordered[series_of[i]->end++] = message->sample[i];
	message->sample = ordered;
	free(series_of);
}

void batch_uninit(struct batch *batch)
{
	vec_for_each(series, &batch->series)
		vec_free(&(*series)->labels);
	vec_free(&batch->series);
	arena_free(&batch->arena);
	batch->message = NULL;
	batch->path = NULL;
}

const struct series *batch_series(const struct batch *batch, size_t offset)
{
	struct series *const *series = batch->series.at;

	while ((*series)->end <= offset)
		series++;
	return *series;
}

static pair_list all_labels(const struct slice *slice, const struct sink_config *sink)
{
	enum profile_type type = profile_type_of(slice->batch->message);
	pair_list labels = { 0 };

	pairs_set(&labels, PROFILE_LABEL_SERVICE, sink->fallback_service ?: PROFILE_NO_SERVICE);
	pairs_merge(&labels, &batch_series(slice->batch, slice->first)->labels);
	pairs_merge(&labels, &sink->labels);
	if (type != TYPE_CPU)
		pairs_set(&labels, PROFILE_LABEL_TYPE, profile_types[type].series);
	return labels;
}

static bool is_essential(const struct sink_config *sink, const char *name)
{
	static const char *const names[] = { PROFILE_LABEL_SERVICE, PROFILE_LABEL_TYPE,
					     PROFILE_LABEL_CAUSE,   PROFILE_LABEL_HOST,
					     LABEL_CLUSTER,	    LABEL_NODE,
					     LABEL_NAMESPACE,	    LABEL_POD,
					     LABEL_CONTAINER };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]))
			return true;
	}
	return pairs_get(&sink->labels, name);
}

/* Over the limit, our optional labels are dropped first, then the rest from Z to A. */
pair_list slice_labels(const struct slice *slice, const struct sink_config *sink)
{
	static const char *const optional[] = { "replicaset",	      LABEL_POD_UID,
						LABEL_CONTAINER_ID,   LABEL_IMAGE,
						PROFILE_LABEL_SOURCE, LABEL_UNIT };
	size_t limit = slice->label_limit ?: SIZE_MAX;
	pair_list labels = all_labels(slice, sink);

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

void slice_explain_dropped_labels(const struct slice *slice, const struct sink_config *sink,
				  struct error *text)
{
	pair_list all = all_labels(slice, sink), kept = slice_labels(slice, sink);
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

/* Whether another series of the batch may reach the server with the same labels as this slice. */
static bool may_merge(const struct slice *slice, const pair_list *overrides)
{
	const pair_list *own = &batch_series(slice->batch, slice->first)->labels;

	vec_for_each(label, overrides) {
		if (pairs_get(own, label->name))
			return true;
	}
	return slice->label_limit;
}

static uint64_t delay_of(const struct slice *slice, const pair_list *overrides)
{
	const Pprof__Profile *message = slice->batch->message;
	uint64_t spread = MAX(message->duration_nanos / (int64_t)NS_PER_MS, LEAST_SPREAD_MS);
	struct series among = { .end = message->n_sample };
	size_t rank, count;

	if (!slice->first || slice->first == message->n_sample)
		return 0;
	if (!may_merge(slice, overrides))
		among = *batch_series(slice->batch, slice->first);
	rank = slice->first - among.first;
	count = among.end - among.first;
	/* The nanoseconds tell apart slices that have to share a millisecond. */
	return (count > spread ? howmany(rank * spread, count) : rank) * NS_PER_MS +
	       slice->first % NS_PER_MS;
}

static void add_values(struct import *import, const struct slice *slice, const int64_t *values)
{
	int64_t *chosen;

	if (!slice->column) {
		import_add(import, values);
		return;
	}
	chosen = xzalloc(import->from->n_sample_type * sizeof(*values));
	chosen[slice->column - 1] = values[slice->column - 1];
	import_add(import, chosen);
	free(chosen);
}

static void begin(struct import *import, const struct slice *slice, const pair_list *overrides)
{
	const Pprof__Profile *message = slice->batch->message;
	uint64_t start = (uint64_t)message->time_nanos ?: clock_ns(CLOCK_REALTIME);

	import_init(import, profile_new(), message);
	import_header(import);
	profile_set_time(import->to, (int64_t)(start + delay_of(slice, overrides)),
			 message->duration_nanos);
}

static void set_labels(struct import *import, const pair_list *labels)
{
	vec_for_each(label, labels)
		import_set_label(import, label->name, label->value);
}

struct profile *slice_copy(const struct slice *slice, const pair_list *labels)
{
	struct import import;

	begin(&import, slice, labels);
	import_comments(&import);
	if (!slice->first && slice->end == import.from->n_sample)
		import_mappings(&import);
	for (size_t i = slice->first; i < slice->end; i++) {
		import_labels(&import, import.from->sample[i]);
		import_stack(&import, import.from->sample[i]);
		set_labels(&import, labels);
		add_values(&import, slice, import.from->sample[i]->value);
	}
	import_uninit(&import);
	return import.to;
}

static void keep_names(struct import *import, const struct sink_config *sink)
{
	for (size_t i = import->labels.len; i--;) {
		const char *key = import->labels.at[i].key;

		if (!is_per_sample(key) ||
		    (!sink->thread_names && !strcmp(key, PROFILE_LABEL_THREAD)) ||
		    (!sink->kind->takes_executable && !strcmp(key, PROFILE_LABEL_EXECUTABLE)) ||
		    (sink->no_trace_ids && !strcmp(key, PROFILE_LABEL_TRACE)))
			vec_remove(&import->labels, i);
	}
}

struct profile *slice_for_server(const struct slice *slice, const struct sink_config *sink,
				 const pair_list *labels)
{
	const struct profile_line marker = { .name = PROFILE_FRAME_TRUNCATED };
	struct import import;

	begin(&import, slice, &sink->labels);
	for (size_t i = slice->first; i < slice->end; i++) {
		Pprof__Sample sample = *import.from->sample[i];
		bool cut = sample.n_location_id > sink->max_depth;

		/* Drop the root end here, because the server would drop the leaf end. */
		if (cut)
			sample.n_location_id = sink->max_depth - 1;
		import_stack(&import, &sample);
		if (cut)
			vec_push(&import.stack, profile_add_location(import.to, 0, 0, &marker, 1));
		import_labels(&import, &sample);
		keep_names(&import, sink);
		set_labels(&import, labels);
		add_values(&import, slice, sample.value);
	}
	import_uninit(&import);
	return import.to;
}
