// SPDX-License-Identifier: Apache-2.0
#include "viewer/range_sum.h"

#include <poll.h>

#include "report/parallel.h"

#define TIME_MAX_MINUTES 5
#define JUDGE_AFTER_NS (2 * NS_PER_SEC)
#define ESTIMATE_AFTER_NS (600 * NS_PER_MS)
#define ESTIMATE_FILES_MIN 16
#define MEMORY_MAX (160 * MIB)
#define PART_MEMORY_MAX (32 * MIB) /* past this, a thread adds its part to the sum */
#define THREADS_MAX 4
#define COMMENTED_FILES_MAX 8
#define GOLDEN_RATIO 0.6180339887
#define REMEDY "choose a shorter one, or use pyroprof report"

/* What each entry of a sum takes by the time that it has been sent, roughly. */
#define SAMPLE_COST 260
#define STACK_BYTE_COST 5
#define LOCATION_COST 300
#define STRING_COST 200

struct reading {
	const struct inputs *inputs;
	const struct range_query *query;
	struct range_reader *progress;
	size_t stride;
	uint64_t start;
	bool with_comments;

	pthread_mutex_t mutex; /* guards the rest */
	struct range_sum *sum;
	size_t taken, failures;
	struct error failure; /* the first file's */
	struct error *error;
	int result;
};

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

/* The comments of more files, or those of each of a daemon's intervals, are too many to read. */
static bool are_few_recordings(const struct inputs *inputs)
{
	vec_for_each(input, &inputs->files) {
		if (input->may_vanish)
			return false;
	}
	return inputs->files.len <= COMMENTED_FILES_MAX;
}

static size_t common_divisor(size_t a, size_t b)
{
	while (b) {
		size_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/* With this stride, the files that come first lie evenly over the range, and at no one period. */
static size_t find_stride(size_t files)
{
	size_t stride = (size_t)((double)files * GOLDEN_RATIO);

	if (files <= ESTIMATE_FILES_MIN)
		return 1;
	while (common_divisor(stride, files) != 1)
		stride++;
	return stride;
}

static const struct input *file_at(const struct reading *reading, size_t turn)
{
	return &reading->inputs->files.at[turn * reading->stride % reading->inputs->files.len];
}

static struct merge merge_for(const struct reading *reading)
{
	const struct range_query *query = reading->query;
	const Pprof__Profile *tables = query->kind->tables;

	return (struct merge){
		.profile = profile_new(),
		.filter = &query->filter,
		.range = query->range,
		.sample_type = tables->string_table[tables->sample_type[query->column]->type],
		.without_addresses = true,
		.with_comments = reading->with_comments,
	};
}

/* A range that would take too long is refused as soon as that shows, and not at the limit. */
static bool should_stop(struct reading *reading)
{
	size_t files = reading->inputs->files.len, done = reading->sum->read;
	bool is_full = memory_for(reading->sum->merge.profile) > MEMORY_MAX;
	uint64_t elapsed = now_ns() - reading->start;
	double minutes = (double)elapsed / NS_PER_SEC / 60 * (double)files / (double)MAX(done, 1);

	if (reading->result || reading->taken == files)
		return true;
	if (has_left(reading->query->client))
		reading->result = fail(reading->error, "the request was cancelled");
	else if (reading->query->may_estimate && done >= ESTIMATE_FILES_MIN)
		return is_full || (elapsed > ESTIMATE_AFTER_NS && 3 * done < 2 * files);
	else if (is_full)
		reading->result = fail(reading->error,
				       "this range has too many stacks to add up (" REMEDY ")");
	else if (elapsed > JUDGE_AFTER_NS && done >= ESTIMATE_FILES_MIN &&
		 minutes > TIME_MAX_MINUTES)
		reading->result =
			fail(reading->error,
			     "this range's %zu files would take %.0f minutes to read (" REMEDY ")",
			     files, minutes);
	return reading->result;
}

static void join(struct reading *reading, struct merge *part)
{
	if (reading->result)
		merge_free(part);
	else
		reading->result = merge_join(&reading->sum->merge, part, reading->error);
}

static void read_files(size_t thread, void *context)
{
	struct reading *reading = context;
	struct merge part = merge_for(reading);

	(void)thread;
	pthread_mutex_lock(&reading->mutex);
	while (!should_stop(reading)) {
		const struct input *input = file_at(reading, reading->taken++);
		const struct merge_input file = { .path = input->path,
						  .is_interval = input->may_vanish };
		struct error cause;
		bool has_failed;

		pthread_mutex_unlock(&reading->mutex);
		has_failed = merge_file(&part, &file, &cause) && !input_vanished(input);
		pthread_mutex_lock(&reading->mutex);
		if (has_failed && !reading->failures++)
			reading->failure = cause;
		__atomic_store_n(&reading->progress->done, ++reading->sum->read, __ATOMIC_RELAXED);
		if (memory_for(part.profile) > PART_MEMORY_MAX) {
			join(reading, &part);
			part = merge_for(reading);
		}
	}
	join(reading, &part);
	pthread_mutex_unlock(&reading->mutex);
}

/* The time that the first @count files have in the range. One that gives none counts as 1 ns. */
static double time_of(const struct reading *reading, size_t count)
{
	double sum = 0;

	for (size_t turn = 0; turn < count; turn++) {
		const struct input *input = file_at(reading, turn);
		const struct time_parts parts = time_range_split(
			reading->query->range, NULL, input->start_ns, input->duration_ns);

		sum += (double)MAX(time_parts_length(&parts), 1);
	}
	return sum;
}

int range_sum(struct range_sum *sum, const struct inputs *inputs, const struct range_query *query,
	      struct range_reader *progress, struct error *error)
{
	size_t files = inputs->files.len;
	struct reading reading = {
		.inputs = inputs,
		.query = query,
		.progress = progress,
		.stride = find_stride(files),
		.start = now_ns(),
		.with_comments = are_few_recordings(inputs),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.sum = sum,
		.error = error,
	};

	*sum = (struct range_sum){ .merge = merge_for(&reading), .scale = 1 };
	__atomic_store_n(&progress->files, files, __ATOMIC_RELAXED);
	/* A recording may be huge, so only one is unpacked at a time. */
	parallel_for(reading.with_comments ? 1 : MIN(parallel_width(), THREADS_MAX), read_files,
		     &reading);
	if (reading.failures)
		profile_add_commentf(sum->merge.profile, PROFILE_NOTE "files left out: %zu; %s",
				     reading.failures, reading.failure.text);
	if (!reading.result && sum->read < files)
		sum->scale = time_of(&reading, files) / time_of(&reading, sum->read);
	return reading.result;
}
