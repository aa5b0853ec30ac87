// SPDX-License-Identifier: Apache-2.0
#include "report/merge.h"

#include <inttypes.h>
#include <stdio.h>

#include "pprof/import.h"
#include "pprof/pprof.h"
#include "pprof/value.h"
#include "report/folded_read.h"

static bool same_type(const Pprof__Profile *a, const Pprof__ValueType *in_a,
		      const Pprof__Profile *b, const Pprof__ValueType *in_b)
{
	return !strcmp(a->string_table[in_a->type], b->string_table[in_b->type]) &&
	       !strcmp(a->string_table[in_a->unit], b->string_table[in_b->unit]);
}

int merge_check_types(const Pprof__Profile *to, const Pprof__Profile *from, struct error *error)
{
	bool same = to->n_sample_type == from->n_sample_type;
	char ours[TYPE_LIST_SIZE], theirs[TYPE_LIST_SIZE];

	for (size_t i = 0; same && i < to->n_sample_type; i++)
		same = same_type(to, to->sample_type[i], from, from->sample_type[i]);
	if (!same)
		return fail(error, "it has %s, but the files before it have %s",
			    value_list_types(from, theirs), value_list_types(to, ours));
	if (to->period_type && from->period_type &&
	    !same_type(to, to->period_type, from, from->period_type))
		return fail(error, "its period type differs from that of the files before it");
	return 0;
}

/* Values are already scaled, so any period is correct. The shortest loses no detail. */
static void merge_period(struct merge *merge, const Pprof__Profile *from)
{
	int64_t period = profile_tables(merge->profile)->period;

	if (!from->period_type)
		return;
	if (period && from->period && period != from->period)
		merge->periods_differ = true;
	if (!period || (from->period && from->period < period))
		profile_set_period(merge->profile, from->string_table[from->period_type->type],
				   from->string_table[from->period_type->unit], from->period);
}

void merge_add_time(struct merge *merge, int64_t duration_ns)
{
	const Pprof__Profile *sum = profile_tables(merge->profile);

	profile_set_time(merge->profile, sum->time_nanos,
			 sum->duration_nanos + MIN(duration_ns, INT64_MAX - sum->duration_nanos));
}

static void merge_time(struct merge *merge, const Pprof__Profile *from)
{
	const Pprof__Profile *sum = profile_tables(merge->profile);

	if (!sum->time_nanos || (from->time_nanos && from->time_nanos < sum->time_nanos))
		profile_set_time(merge->profile, from->time_nanos, sum->duration_nanos);
	merge_add_time(merge, from->duration_nanos);
}

static bool has_label(struct import *import, const struct label_filter *filter)
{
	char number[sizeof("-9223372036854775808")];

	vec_for_each(label, &import->labels) {
		if (strcmp(label->key, filter->key) != 0)
			continue;
		snprintf(number, sizeof(number), "%" PRId64, label->number);
		if (!strcmp(label->text ? label->text : number, filter->value))
			return true;
	}
	return false;
}

static bool passes_filters(const struct merge *merge, struct import *import)
{
	for (size_t i = 0; i < merge->filter_count; i++) {
		bool found = false;

		for (size_t j = 0; j < merge->filter_count && !found; j++)
			found = !strcmp(merge->filters[i].key, merge->filters[j].key) &&
				has_label(import, &merge->filters[j]);
		if (!found)
			return false;
	}
	return true;
}

static void merge_samples(struct merge *merge, struct import *import)
{
	for (size_t i = 0; i < import->from->n_sample; i++) {
		const Pprof__Sample *sample = import->from->sample[i];

		import_labels(import, sample);
		if (!passes_filters(merge, import)) {
			merge->filtered_out++;
			continue;
		}
		import_stack(import, sample);
		import_add(import, sample->value);
	}
}

static bool sums_fit(struct merge *merge, const Pprof__Profile *from)
{
	for (size_t i = 0; i < from->n_sample; i++) {
		for (size_t j = 0; j < from->n_sample_type; j++) {
			int64_t value = from->sample[i]->value[j];

			merge->magnitude += value < 0 ? -(uint64_t)value : (uint64_t)value;
			if (merge->magnitude > INT64_MAX)
				return false;
		}
	}
	return true;
}

/* Replaces the kept notes with those of @from, if it has any. */
static void keep_notes(struct merge *merge, const Pprof__Profile *from)
{
	bool is_first = true;

	for (size_t i = 0; i < from->n_comment; i++) {
		const char *comment = from->string_table[from->comment[i]];

		if (!starts_with(comment, PROFILE_NOTE))
			continue;
		if (is_first)
			merge->notes.len = 0;
		is_first = false;
		vec_append(&merge->notes, comment, strlen(comment) + 1);
	}
}

static void merge_comments(struct merge *merge, const Pprof__Profile *from)
{
	for (size_t i = 0; i < from->n_comment; i++) {
		const char *comment = from->string_table[from->comment[i]];

		if (!coverage_is_mark(comment))
			profile_add_comment(merge->profile, comment);
	}
}

static void merge_coverage(struct merge *merge, const struct merge_input *input,
			   const Pprof__Profile *from)
{
	struct coverage coverage = coverage_of(from);

	if (input->is_interval && coverage.assumed) {
		coverage.runs = 0;
		coverage.assumed = false;
	}
	if (merge->files)
		coverage_add(&merge->coverage, &coverage);
	else
		merge->coverage = coverage;
}

static int merge_message(struct merge *merge, const struct merge_input *input,
			 const Pprof__Profile *from, struct error *error)
{
	const Pprof__Profile *sum = profile_tables(merge->profile);
	const char *path = input->path;
	struct import import;
	struct error cause;

	if (merge->files && merge_check_types(sum, from, &cause))
		return fail(error, "cannot merge %s: %s (report each kind by itself)", path,
			    cause.text);
	if (!sums_fit(merge, from))
		return fail(error, "cannot merge %s: the values overflow 64 bits (%s)", path,
			    "leave it out, or give fewer files");
	merge_coverage(merge, input, from);
	import_init(&import, merge->profile, from);
	if (merge->files++) {
		merge_period(merge, from);
		merge_time(merge, from);
	} else {
		import_header(&import);
	}
	if (merge->with_comments)
		merge_comments(merge, from);
	else
		keep_notes(merge, from);
	import_mappings(&import);
	merge_samples(merge, &import);
	import_uninit(&import);
	return 0;
}

/* The result lives in @arena or, for folded stacks, in *@folded. Returns NULL on failure. */
static const Pprof__Profile *read_file(const char *path, struct arena *arena,
				       struct profile **folded, struct error *error)
{
	const Pprof__Profile *message = NULL;
	byte_vec bytes = { 0 };
	struct error cause;

	if (!pprof_unzip(path, &bytes, &cause)) {
		if (folded_is_text(&bytes))
			*folded = folded_read(&bytes, &cause);
		else
			message = pprof_decode(&bytes, arena, &cause);
	}
	vec_free(&bytes);
	if (!message && !*folded)
		fail(error, "cannot read %s: %s", path, cause.text);
	return *folded ? profile_message(*folded) : message;
}

int merge_file(struct merge *merge, const struct merge_input *input, struct error *error)
{
	struct arena arena = { 0 };
	struct profile *folded = NULL;
	const Pprof__Profile *from = read_file(input->path, &arena, &folded, error);
	uint64_t start = from ? from->time_nanos : 0, duration = from ? from->duration_nanos : 0;
	int result = from ? 0 : -1;

	if (from && time_range_takes(merge->range, input->shared_with, start, duration)) {
		result = merge_message(merge, input, from, error);
	} else if (from && time_range_overlaps(merge->range, start, duration)) {
		merge->left_to_other++;
		coverage_extend(&merge->left_to_other_time, start, start + duration);
	}
	profile_free(folded);
	arena_free(&arena);
	return result;
}

/* Rounding errors are carried from sample to sample, which keeps the total. */
static void average_gauges(struct merge *merge)
{
	const Pprof__Profile *sum = profile_message(merge->profile);
	int64_t files = (int64_t)merge->files;

	for (size_t column = 0; files > 1 && column < sum->n_sample_type; column++) {
		int64_t carried = files / 2;

		if (!profile_is_gauge(sum, column))
			continue;
		for (size_t i = 0; i < sum->n_sample; i++) {
			carried += sum->sample[i]->value[column];
			sum->sample[i]->value[column] = carried / files;
			carried %= files;
		}
	}
}

void merge_finish(struct merge *merge)
{
	average_gauges(merge);
	for (size_t at = 0; at < merge->notes.len; at += strlen(merge->notes.at + at) + 1)
		profile_add_comment(merge->profile, merge->notes.at + at);
	profile_set_time(merge->profile, (int64_t)merge->coverage.start_ns,
			 profile_tables(merge->profile)->duration_nanos);
	coverage_mark(merge->profile, &merge->coverage);
}
