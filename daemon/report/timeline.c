// SPDX-License-Identifier: Apache-2.0
#include "report/timeline.h"

#include "base/text.h"

#define FAILURES_MAX 16 /* with none read by then, the fault is not in a few files */

static void add_note(struct timeline *timeline, char *raw)
{
	char text[2 * sizeof(struct error)];

	text_printable(text, sizeof(text), raw);
	vec_push(&timeline->notes, arena_text(&timeline->arena, text));
	free(raw);
}

static bool are_stored(const struct inputs *inputs)
{
	vec_for_each(input, &inputs->files) {
		if (!input->may_vanish)
			return false;
	}
	return true;
}

/* One damaged file in a daemon's history must not hide the rest of it. */
static int read_files(struct timeline *timeline, const struct inputs *inputs, struct error *error)
{
	const struct summary_state *state = timeline->state;
	struct error failure;
	size_t failures = 0;

	while (summary_read_all(timeline->summary, &failure)) {
		if (!failures++)
			*error = failure;
		if (!are_stored(inputs) || (!state->files && failures >= FAILURES_MAX))
			return -1;
	}
	if (!state->files)
		return failures ? -1
				: fail(error,
				       "the files were deleted as they were read (try again)");
	if (failures)
		add_note(timeline, xasprintf("files left out, which show as gaps: %zu; %s",
					     failures, error->text));
	if (state->files_undated == state->files)
		return fail(error, "%s does not say when it was recorded (leave out --timeline)",
			    inputs->files.at->path);
	if (state->files_undated)
		add_note(timeline, xasprintf("files left out, since they give no time: %zu",
					     state->files_undated));
	return 0;
}

static void warn_of_missing_keys(const struct timeline *timeline)
{
	for (size_t key = 0; timeline->state->groups && key < timeline->options->by.len; key++) {
		bool is_found = false;

		for (uint32_t group = 0; group < timeline->state->groups && !is_found; group++)
			is_found = *summary_label(timeline->summary, group, key);
		if (!is_found)
			log_warning("no sample has the label %s (list the labels with --labels)",
				    summary_key(timeline->summary, key));
	}
}

int timeline_read(struct timeline *timeline, const struct inputs *inputs,
		  const struct filter *filter, const struct view_options *options,
		  struct error *error)
{
	struct spike_naming naming = { .options = &timeline->summary_options,
				       .inputs = inputs,
				       .leaf = options->leaf,
				       .lines = options->lines,
				       .arena = &timeline->arena };
	struct time_range *range = &timeline->range;

	*timeline = (struct timeline){ .options = options };
	timeline->summary_options =
		(struct summary_options){ options->sample_type, options->by, filter };
	timeline->summary = naming.summary = summary_new(&timeline->summary_options);
	timeline->state = summary_state(timeline->summary);
	summary_set_inputs(timeline->summary, inputs);
	if (read_files(timeline, inputs, error))
		return -1;
	range->since = MAX(inputs->range.since, timeline->state->time.since);
	range->until = MIN(inputs->range.until ?: UINT64_MAX, timeline->state->time.until);
	if (range->since >= range->until) {
		struct coverage all = inputs->stored;
		char time[COVERAGE_TEXT_SIZE];

		coverage_extend(&all, timeline->state->exact_time.since,
				timeline->state->exact_time.until);
		return fail(
			error,
			"no profile is of that time (widen --since or --until; the profiles cover %s)",
			coverage_format(&all, time));
	}
	warn_of_missing_keys(timeline);
	spikes_find(timeline->summary, *range, options->top ?: TIMELINE_ROWS, &timeline->spikes);
	spikes_name(&naming, &timeline->spikes);
	return 0;
}

void timeline_free(struct timeline *timeline)
{
	summary_free(timeline->summary);
	vec_free(&timeline->spikes);
	vec_free(&timeline->notes);
	arena_free(&timeline->arena);
}

void timeline_add_warnings(struct timeline *timeline, const Pprof__Profile *message)
{
	for (size_t i = 0; i < message->n_comment; i++) {
		const char *comment = message->string_table[message->comment[i]];

		if (starts_with(comment, PROFILE_NOTE))
			add_note(timeline, xasprintf("%s", comment));
	}
}

int timeline_print(const struct timeline *timeline, struct error *error)
{
	if (timeline->options->json)
		timeline_write_json(stdout, timeline);
	else
		timeline_write(stdout, timeline);
	if (fflush(stdout) || ferror(stdout))
		return fail(error, "cannot write the timeline to standard output: %m");
	return 0;
}

/* Rounds a bucket's seconds up to a number that is easy to reckon with. */
static uint64_t round_step(uint64_t step)
{
	static const uint64_t multiples[] = { 86400, 3600, 900, 300, 60, 15, 5 };

	for (size_t i = 0; i < ARRAY_SIZE(multiples); i++) {
		if (step > 3 * multiples[i])
			return roundup(step, multiples[i]);
	}
	return step;
}

void timeline_table(const struct timeline *timeline, size_t buckets, struct summary_table *table)
{
	const struct time_range range = timeline->range;
	uint64_t seconds = howmany(range.until, NS_PER_SEC) - range.since / NS_PER_SEC;
	struct summary_query query = { .range = range,
				       .buckets = buckets,
				       .series = timeline->options->top ?: TIMELINE_ROWS,
				       .step = round_step(howmany(seconds, buckets)) };
	VEC(uint32_t) pinned = { 0 };

	vec_for_each(spike, &timeline->spikes)
		vec_push(&pinned, spike->group);
	query.pinned = pinned.at;
	query.pinned_count = pinned.len;
	summary_table(timeline->summary, query, table);
	vec_free(&pinned);
}
