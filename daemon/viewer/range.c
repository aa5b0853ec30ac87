// SPDX-License-Identifier: Apache-2.0
#include "viewer/range.h"

#include <malloc.h>

#include "pprof/import.h"
#include "report/flamegraph.h"
#include "viewer/range_sum.h"

/* Counts the intervals that had no event of the type, and so have only a CPU file. */
static void add_quiet_time(struct merge *merge, const struct inputs *inputs)
{
	struct interner starts = { 0 };

	vec_for_each(input, &inputs->files)
		intern_fixed(&starts, &input->start_ns, sizeof(input->start_ns));
	vec_for_each(input, &inputs->cpu_files) {
		const struct time_parts parts =
			time_range_split(merge->range, NULL, input->start_ns, input->duration_ns);

		if (!parts.count || interner_find_fixed(&starts, &input->start_ns,
							sizeof(input->start_ns)) != INTERNER_NONE)
			continue;
		merge_add_time(merge, (int64_t)MIN(time_parts_length(&parts), INT64_MAX));
		coverage_extend(&merge->coverage, parts.at[0].since, parts.at[0].until);
	}
	interner_free(&starts);
}

static int64_t scaled(int64_t value, double scale)
{
	return (int64_t)MIN((double)MAX(value, 0) * scale + 0.5, (double)(INT64_MAX / 2));
}

/* A gauge is a mean over the files, and so needs no scaling. */
static void scale_up(struct range_sum *sum, size_t files)
{
	struct profile *profile = sum->merge.profile;
	const Pprof__Profile *message = profile_message(profile);

	for (size_t column = 0; column < message->n_sample_type; column++) {
		if (profile_is_gauge(message, column))
			continue;
		for (size_t i = 0; i < message->n_sample; i++)
			message->sample[i]->value[column] =
				scaled(message->sample[i]->value[column], sum->scale);
	}
	profile_set_time(profile, message->time_nanos, scaled(message->duration_nanos, sum->scale));
	profile_add_commentf(profile, PROFILE_NOTE "an estimate from %zu of %zu files, %s",
			     sum->read, files, "which may miss what was brief");
}

static int write_sum(FILE *out, struct range_sum *sum, const struct inputs *inputs,
		     const struct history_kind *kind, struct error *error)
{
	const struct view_options options = { 0 };
	bool is_estimate = sum->read < inputs->files.len;
	struct merge *merge = &sum->merge;
	struct import import;
	struct view view;
	int result;

	if (!merge->files) {
		import_init(&import, merge->profile, kind->tables);
		import_header(&import);
		import_uninit(&import);
		profile_set_time(merge->profile, 0, 0);
	}
	if (is_estimate)
		scale_up(sum, inputs->files.len);
	add_quiet_time(merge, inputs);
	merge_finish(merge);
	view_init(&view, profile_message(merge->profile),
		  MIN(kind->default_column, profile_tables(merge->profile)->n_sample_type - 1),
		  &options);
	fprintf(out, "{\"isEstimate\":%s,\"data\":", is_estimate ? "true" : "false");
	result = flamegraph_write_data(out, &view, false, error);
	fputc('}', out);
	view_uninit(&view);
	return result;
}

int range_write(FILE *out, struct range_reader *reader, struct history *history,
		const struct range_query *query, struct error *error)
{
	struct inputs inputs = { 0 };
	struct range_sum sum;
	int result;

	pthread_mutex_lock(&reader->mutex);
	history_select(history, query->kind, query->range, true, &inputs);
	result = range_sum(&sum, &inputs, query, reader, error);
	/* Each thread has an arena of its own, whose free memory the others cannot use. */
	malloc_trim(0);
	result = result ?: write_sum(out, &sum, &inputs, query->kind, error);
	merge_free(&sum.merge);
	inputs_free(&inputs);
	malloc_trim(0);
	__atomic_store_n(&reader->files, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&reader->done, 0, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&reader->mutex);
	return result;
}
