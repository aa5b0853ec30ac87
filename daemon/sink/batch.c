// SPDX-License-Identifier: Apache-2.0
#include "sink/batch.h"

#include "pprof/import.h"

struct grouping {
	const struct compact_profile *profile;
	struct interner series_keys, services;
	VEC(struct series) series; /* by first appearance; @end counts its samples */
	pair_list labels;
	packed_pairs key;
};

bool label_is_per_sample(const char *name)
{
	return !strcmp(name, PROFILE_LABEL_PROCESS) || !strcmp(name, PROFILE_LABEL_THREAD) ||
	       !strcmp(name, PROFILE_LABEL_SPAN) || !strcmp(name, PROFILE_LABEL_TRACE) ||
	       !strcmp(name, PROFILE_LABEL_EXECUTABLE);
}

static uint32_t find_series(struct grouping *grouping, uint32_t label_list)
{
	const struct compact_profile *profile = grouping->profile;
	struct index_list indexes = compact_list(&profile->label_lists, label_list);
	char *const *text = profile->tables.string_table;
	pair_list *labels = &grouping->labels;
	packed_pairs *key = &grouping->key;
	struct series series = { 0 };
	uint32_t index;

	labels->len = key->len = 0;
	for (size_t i = 0; i < indexes.len; i++) {
		const struct compact_label *label = compact_label(profile, indexes.at[i]);

		if (*text[label->key] && !label_is_per_sample(text[label->key]))
			pairs_set(labels, text[label->key], text[label->str]);
	}
	vec_for_each(label, labels) {
		vec_append(key, label->name, strlen(label->name) + 1);
		vec_append(key, label->value, strlen(label->value) + 1);
	}
	index = intern(&grouping->series_keys, key->at, key->len);
	if (index == grouping->series.len) {
		vec_append(&series.labels, labels->at, labels->len);
		vec_push(&grouping->series, series);
	}
	return index;
}

static int compare_ranks(const void *left, const void *right)
{
	return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Moves the series to @batch, and leaves the offset of each in the grouping's copy of its @first.
 */
static void lay_out(struct batch *batch, struct grouping *grouping, bool by_service)
{
	VEC(uint64_t) ranks = { 0 };
	size_t offset = 0;

	for (size_t i = 0; i < grouping->series.len; i++) {
		const char *name = pairs_get(&grouping->series.at[i].labels, PROFILE_LABEL_SERVICE);
		uint64_t service =
			intern(&grouping->services, name, name && by_service ? strlen(name) : 0);

		vec_push(&ranks, service << 32 | i);
	}
	vec_sort(&ranks, compare_ranks);
	vec_for_each(rank, &ranks) {
		struct series *series = &grouping->series.at[(uint32_t)*rank];

		series->first = offset;
		offset += series->end;
		vec_push(&batch->series, { series->labels, series->first, offset });
	}
	vec_free(&ranks);
}

static struct batch *make_batch(struct profile *profile, bool by_service)
{
	struct batch *batch = xzalloc(sizeof(*batch));
	struct compact_profile *compact = profile_compact(profile);
	uint32_t *places = xreallocarray(NULL, compact->samples.len + 1, sizeof(*places));
	uint32_t *series_of = xzalloc(compact->label_lists.count * sizeof(*series_of));
	struct grouping grouping = { .profile = compact };

	*batch = (struct batch){ .profile = compact,
				 .tables = &compact->tables,
				 .sample_count = compact->samples.len,
				 .type = profile_type(profile),
				 .owned = profile,
				 .references = 1 };
	profile_seal(profile);
	compact_stop_merging(compact);
	vec_reserve(&grouping.series, 1);
	for (size_t i = 0; i < compact->samples.len; i++) {
		uint32_t labels = compact->samples.at[i].labels;

		/* A list has its series' index plus one, once that is known. */
		series_of[labels] = series_of[labels] ?: find_series(&grouping, labels) + 1;
		places[i] = series_of[labels] - 1;
		grouping.series.at[places[i]].end++;
	}
	lay_out(batch, &grouping, by_service);
	for (size_t i = 0; i < compact->samples.len; i++)
		places[i] = grouping.series.at[places[i]].first++;
	compact_seal(compact, places);
	interner_free(&grouping.series_keys);
	interner_free(&grouping.services);
	vec_free(&grouping.series);
	vec_free(&grouping.labels);
	vec_free(&grouping.key);
	free(series_of);
	free(places);
	return batch;
}

struct batch *batch_new(struct profile *profile)
{
	return make_batch(profile, true);
}

/* Equal samples are not merged, since each has an offset. */
struct batch *batch_import(const Pprof__Profile *message, bool with_times)
{
	struct profile *profile = profile_new();
	struct import import;

	import_init(&import, profile, message);
	import_header(&import);
	import_comments(&import);
	import_mappings(&import);
	for (size_t i = 0; i < message->n_sample; i++) {
		const Pprof__Sample *sample = message->sample[i];

		import_labels(&import, sample);
		if (with_times)
			import_times(&import, sample);
		import_stack(&import, sample);
		import_append(&import, sample->value);
	}
	import_uninit(&import);
	return make_batch(profile, false);
}

struct batch *batch_hold(struct batch *batch)
{
	__atomic_add_fetch(&batch->references, 1, __ATOMIC_RELAXED);
	return batch;
}

void batch_release(struct batch *batch)
{
	if (!batch || __atomic_sub_fetch(&batch->references, 1, __ATOMIC_ACQ_REL))
		return;
	vec_for_each(series, &batch->series)
		vec_free(&series->labels);
	vec_free(&batch->series);
	profile_free(batch->owned);
	free(batch->path);
	free(batch);
}

const struct series *batch_series(const struct batch *batch, size_t offset)
{
	return &batch->series.at[bisect(i, batch->series.len, batch->series.at[i].end <= offset)];
}
