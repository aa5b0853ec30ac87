// SPDX-License-Identifier: Apache-2.0
#include "viewer/range.h"

#include <malloc.h>
#include <poll.h>

#include "pprof/import.h"
#include "report/flamegraph.h"

#define TIME_MAX_MINUTES 5
#define ESTIMATE_AFTER_NS (2 * NS_PER_SEC)
#define MEMORY_MAX (160 * MIB)
#define COMMENTED_FILES_MAX 8

/* What each entry of a sum takes by the time that it has been sent, roughly. */
#define SAMPLE_COST 260
#define STACK_BYTE_COST 5
#define LOCATION_COST 300
#define STRING_COST 200

static size_t memory_for(struct profile *profile)
{
	const struct compact_profile *compact = profile_compact(profile);
	const Pprof__Profile *tables = profile_tables(profile);

	return compact->samples.len * SAMPLE_COST +
	       (interner_size(&compact->stacks) + interner_size(&compact->label_lists)) *
		       STACK_BYTE_COST +
	       tables->n_location * LOCATION_COST + tables->n_string_table * STRING_COST;
}

static bool has_left(int client)
{
	return poll(&(struct pollfd){ .fd = client, .events = POLLRDHUP }, 1, 0) > 0;
}

/* A range that would take too long is refused as soon as that shows, and not at the limit. */
static int check_cost(struct profile *sum, size_t done, size_t files, uint64_t elapsed_ns,
		      struct error *error)
{
	double minutes = (double)elapsed_ns / NS_PER_SEC / 60 * (double)files / (double)done;

	if (memory_for(sum) > MEMORY_MAX)
		return fail(error, "this range has too many stacks to show (%s)",
			    "choose a shorter one, or use pyroprof report");
	if (elapsed_ns > ESTIMATE_AFTER_NS && minutes > TIME_MAX_MINUTES)
		return fail(error, "this range's %zu files would take %.0f minutes to read (%s)",
			    files, minutes, "choose a shorter one, or use pyroprof report");
	return 0;
}

/* A file that cannot be read is left out, and a note says so. */
static int merge_files(struct merge *merge, struct range_reader *reader,
		       const struct inputs *inputs, int client, struct error *error)
{
	size_t files = inputs->files.len, failures = 0;
	uint64_t start = now_ns();
	struct error failure = { "" }, cause;

	__atomic_store_n(&reader->files, files, __ATOMIC_RELAXED);
	for (size_t i = 0; i < files; i++) {
		const struct input *input = &inputs->files.at[i];
		const struct merge_input file = { .path = input->path,
						  .is_interval = input->may_vanish };

		if (has_left(client))
			return fail(error, "the request was cancelled");
		if (merge_file(merge, &file, &cause) && !input_vanished(input) && !failures++)
			failure = cause;
		__atomic_store_n(&reader->done, i + 1, __ATOMIC_RELAXED);
		if (check_cost(merge->profile, i + 1, files, now_ns() - start, error))
			return -1;
	}
	if (failures)
		profile_add_commentf(merge->profile, PROFILE_NOTE "files left out: %zu; %s",
				     failures, failure.text);
	return 0;
}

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

static int write_sum(FILE *out, struct merge *merge, const struct inputs *inputs,
		     const struct history_kind *kind, struct error *error)
{
	const struct view_options options = { 0 };
	struct import import;
	struct view view;
	int result;

	if (!merge->files) {
		import_init(&import, merge->profile, kind->tables);
		import_header(&import);
		import_uninit(&import);
		profile_set_time(merge->profile, 0, 0);
	}
	add_quiet_time(merge, inputs);
	merge_finish(merge);
	view_init(&view, profile_message(merge->profile),
		  MIN(kind->default_column, profile_tables(merge->profile)->n_sample_type - 1),
		  &options);
	result = flamegraph_write_data(out, &view, false, error);
	view_uninit(&view);
	return result;
}

/* The comments of more files, or those of each of a daemon's intervals, are too many to read. */
static bool are_few_recordings(const struct inputs *inputs)
{
	vec_for_each(input, &inputs->files) {
		if (input->may_vanish)
			return false;
	}
	return inputs->files.len <= COMMENTED_FILES_MAX;
}

int range_write(FILE *out, struct range_reader *reader, struct history *history,
		const struct range_query *query, struct error *error)
{
	const Pprof__Profile *tables = query->kind->tables;
	struct merge merge = {
		.filter = &query->filter,
		.range = query->range,
		.sample_type = tables->string_table[tables->sample_type[query->column]->type],
	};
	struct inputs inputs = { 0 };
	int result;

	pthread_mutex_lock(&reader->mutex);
	history_select(history, query->kind, query->range, true, &inputs);
	merge.profile = profile_new();
	merge.with_comments = are_few_recordings(&inputs);
	result = merge_files(&merge, reader, &inputs, query->client, error)
			 ?: write_sum(out, &merge, &inputs, query->kind, error);
	merge_free(&merge);
	inputs_free(&inputs);
	/* The next range runs on another thread, whose arena could not reuse this memory. */
	malloc_trim(0);
	__atomic_store_n(&reader->files, 0, __ATOMIC_RELAXED);
	__atomic_store_n(&reader->done, 0, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&reader->mutex);
	return result;
}
