// SPDX-License-Identifier: Apache-2.0
#include "report/merge.h"

#include <math.h>

#include "pprof/import.h"
#include "pprof/pprof.h"
#include "pprof/times.h"
#include "pprof/value.h"
#include "report/folded_read.h"
#include "report/noise.h"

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

/* The part of a file that is merged. */
struct selection {
	struct time_parts parts;
	uint64_t start_ns, duration_ns; /* of the file */
	bool is_whole;
};

/* A file's first and last seconds reach beyond it, but all that they hold is the file's. */
static double selected_fraction(const struct selection *selection, const time_span_list *spans)
{
	uint64_t end_ns = selection->start_ns + selection->duration_ns;
	double fraction = 0;

	for (size_t i = 0; i < selection->parts.count; i++) {
		struct time_range part = selection->parts.at[i];
		uint64_t since = part.since == selection->start_ns ? 0 : part.since;
		uint64_t until = part.until == end_ns ? UINT64_MAX : part.until;

		fraction += spans_fraction(spans, (int64_t)MIN(since, INT64_MAX),
					   (int64_t)MIN(until, INT64_MAX));
	}
	return MIN(fraction, 1);
}

/* Rounding errors are carried from sample to sample, which keeps the totals. */
struct clipping {
	time_span_list spans;
	int64_t *values;
	long double *carried;
};

/* Returns the values that @sample has within @selection, or NULL if it has none there. */
static const int64_t *clip(struct clipping *clipping, const struct selection *selection,
			   const Pprof__Profile *from, const Pprof__Sample *sample)
{
	bool has_value = false;
	double fraction;

	if (selection->is_whole)
		return sample->value;
	sample_spans(from, sample, &clipping->spans);
	fraction = selected_fraction(selection, &clipping->spans);
	for (size_t i = 0; i < from->n_sample_type; i++) {
		long double part =
			(long double)sample->value[i] * (profile_is_gauge(from, i) ? 1 : fraction);

		clipping->carried[i] += part;
		clipping->values[i] = part != 0 ? llroundl(clipping->carried[i]) : 0;
		clipping->carried[i] -= (long double)clipping->values[i];
		has_value |= clipping->values[i] != 0;
	}
	return has_value ? clipping->values : NULL;
}

/* Returns the file's totals in @column. */
static struct merge_run merge_samples(struct merge *merge, struct import *import,
				      const struct selection *selection, int column)
{
	const Pprof__Profile *from = import->from;
	struct merge_run run = { .duration_ns = (double)from->duration_nanos };
	struct clipping clipping = {
		.values = xzalloc(from->n_sample_type * sizeof(*clipping.values)),
		.carried = xzalloc(from->n_sample_type * sizeof(*clipping.carried)),
	};
	struct filter_pass pass;

	if (merge->keys)
		label_keys_add(merge->keys, from);
	filter_begin(&pass, merge->filter, from);
	for (size_t i = 0; i < from->n_sample; i++) {
		const Pprof__Sample *sample = from->sample[i];
		bool has_labels = filter_keeps_labels(&pass, sample);
		bool is_kept = has_labels && filter_keeps_stack(&pass, sample);
		const int64_t *values =
			has_labels ? clip(&clipping, selection, from, sample) : NULL;
		size_t index;

		merge->filtered_out += !is_kept;
		if (!values)
			continue;
		for (size_t j = 0; j < from->n_sample_type; j++)
			merge->unfocused.at[j] += (long double)MAX(values[j], 0);
		run.unfocused += (double)MAX(values[column], 0);
		if (!is_kept)
			continue;
		run.total += (double)MAX(values[column], 0);
		index = import_sample(import, sample, values);
		if (merge->times)
			time_buckets_add(merge->times, index, from, sample, values);
	}
	filter_end(&pass);
	vec_free(&clipping.spans);
	free(clipping.values);
	free(clipping.carried);
	return run;
}

/* Keeps what a comparison needs to tell its noise. */
static void merge_noise(struct merge *merge, const Pprof__Profile *from, struct merge_run run,
			bool is_one_run)
{
	double weight = run.total > 0 ? noise_weight(from) : 0;

	if (weight > 0) {
		merge->weighted += weight * run.total;
		merge->weights_total += run.total;
	}
	if (is_one_run)
		vec_push(&merge->runs, run);
}

/* A sample type that the files lack is reported later, when it is to be shown. */
static int shown_column(const struct merge *merge, const Pprof__Profile *from)
{
	struct error ignored;

	return MAX(value_find_type(from, merge->sample_type, &ignored), 0);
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

		if (!coverage_is_mark(comment) && !noise_is_weight(comment))
			profile_add_comment(merge->profile, comment);
	}
}

/* Returns the number of whole runs in @selection. */
static uint64_t merge_coverage(struct merge *merge, const struct merge_input *input,
			       const Pprof__Profile *from, const struct selection *selection)
{
	const struct time_parts *parts = &selection->parts;
	struct coverage coverage = coverage_of(from);

	if (!selection->is_whole)
		coverage = (struct coverage){ .start_ns = parts->at[0].since,
					      .end_ns = parts->at[parts->count - 1].until,
					      .one_tree = coverage.one_tree };
	if (input->is_interval && coverage.assumed) {
		coverage.runs = 0;
		coverage.assumed = false;
	}
	if (merge->files)
		coverage_add(&merge->coverage, &coverage);
	else
		merge->coverage = coverage;
	return coverage.runs;
}

static int merge_message(struct merge *merge, const struct merge_input *input,
			 const Pprof__Profile *from, const struct selection *selection,
			 struct error *error)
{
	const Pprof__Profile *sum = profile_tables(merge->profile);
	const char *path = input->path;
	struct import import;
	struct merge_run run;
	struct error cause;
	uint64_t runs;

	if (merge->files && merge_check_types(sum, from, &cause))
		return fail(error, "cannot merge %s: %s (report each kind by itself)", path,
			    cause.text);
	if (!sums_fit(merge, from))
		return fail(error, "cannot merge %s: the values overflow 64 bits (%s)", path,
			    "leave it out, or give fewer files");
	runs = merge_coverage(merge, input, from, selection);
	import_init(&import, merge->profile, from);
	import.without_addresses = merge->without_addresses;
	if (merge->files++) {
		merge_period(merge, from);
	} else {
		import_header(&import);
		profile_set_time(merge->profile, 0, 0);
		while (merge->unfocused.len < from->n_sample_type)
			vec_push(&merge->unfocused, 0);
	}
	merge_add_time(merge, (int64_t)time_parts_length(&selection->parts));
	if (merge->with_comments)
		merge_comments(merge, from);
	else
		keep_notes(merge, from);
	if (merge->times)
		time_buckets_begin(merge->times, from, selection->parts.at[0]);
	import_mappings(&import);
	run = merge_samples(merge, &import, selection, shown_column(merge, from));
	merge_noise(merge, from, run, runs == 1);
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

/* A gauge has no times: it is the value at the end of its file. */
static bool can_split(const struct merge *merge, const Pprof__Profile *from)
{
	if (!from->duration_nanos || profile_is_gauge(from, shown_column(merge, from)))
		return false;
	for (size_t i = 0; i < from->n_sample; i++) {
		for (size_t j = 0; j < from->sample[i]->n_label; j++) {
			if (label_is_time(from, from->sample[i]->label[j]))
				return true;
		}
	}
	return !from->n_sample;
}

static struct selection select_time(const struct merge *merge, const struct merge_input *input,
				    const Pprof__Profile *from)
{
	uint64_t start = from->time_nanos, duration = from->duration_nanos;
	struct selection selection = { .start_ns = start, .duration_ns = duration };

	if (can_split(merge, from))
		selection.parts =
			time_range_split(merge->range, input->shared_with, start, duration);
	else if (time_range_takes(merge->range, input->shared_with, start, duration))
		selection.parts.at[selection.parts.count++] =
			(struct time_range){ start, start + duration };
	selection.is_whole = time_parts_length(&selection.parts) == duration;
	return selection;
}

static int merge_selected(struct merge *merge, const struct merge_input *input,
			  const Pprof__Profile *from, struct error *error)
{
	const struct selection selection = select_time(merge, input, from);
	uint64_t start = selection.start_ns, duration = selection.duration_ns;

	if (selection.parts.count)
		return merge_message(merge, input, from, &selection, error);
	if (input->shared_with && time_range_overlaps(merge->range, start, duration)) {
		merge->left_to_other++;
		coverage_extend(&merge->left_to_other_time, start, start + duration);
	}
	return 0;
}

int merge_file(struct merge *merge, const struct merge_input *input, struct error *error)
{
	struct arena arena = { 0 };
	struct profile *folded = NULL;
	const Pprof__Profile *from;
	int result;

	if (merge->without_stacks && input->is_interval)
		from = pprof_read_labels(input->path, &arena, error);
	else if (input->is_interval)
		from = pprof_read(input->path, &arena, error);
	else
		from = read_file(input->path, &arena, &folded, error);
	result = from ? merge_selected(merge, input, from, error) : -1;
	profile_free(folded);
	arena_free(&arena);
	return result;
}

static void join_sums(struct merge *merge, const struct merge *part, const Pprof__Profile *from)
{
	struct import import;

	import_init(&import, merge->profile, from);
	import_comments(&import);
	import_mappings(&import);
	for (size_t i = 0; i < from->n_sample; i++)
		import_sample(&import, from->sample[i], from->sample[i]->value);
	import_uninit(&import);
	merge_period(merge, from);
	merge_add_time(merge, from->duration_nanos);
	coverage_add(&merge->coverage, &part->coverage);
	for (size_t i = 0; i < part->unfocused.len; i++)
		merge->unfocused.at[i] += part->unfocused.at[i];
	vec_append(&merge->runs, part->runs.at, part->runs.len);
	if (part->notes.len) {
		merge->notes.len = 0;
		vec_append(&merge->notes, part->notes.at, part->notes.len);
	}
	merge->files += part->files;
	merge->filtered_out += part->filtered_out;
	merge->weighted += part->weighted;
	merge->weights_total += part->weights_total;
	merge->periods_differ |= part->periods_differ;
}

int merge_join(struct merge *merge, struct merge *part, struct error *error)
{
	struct merge first = *part;
	int result = 0;

	if (!merge->files) {
		*part = *merge;
		*merge = first;
	} else if (part->files) {
		const Pprof__Profile *from = profile_message(part->profile);

		result = merge_check_types(profile_tables(merge->profile), from, error);
		if (!result && !sums_fit(merge, from))
			result = fail(error, "the values overflow 64 bits (give fewer files)");
		if (!result)
			join_sums(merge, part, from);
	}
	merge_free(part);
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
		merge->unfocused.at[column] /= (long double)files;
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
	if (merge->weights_total > 0)
		noise_mark_weight(merge->profile, merge->weighted / merge->weights_total);
}

void merge_free(struct merge *merge)
{
	profile_free(merge->profile);
	vec_free(&merge->notes);
	vec_free(&merge->unfocused);
	vec_free(&merge->runs);
}
