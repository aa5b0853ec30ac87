// SPDX-License-Identifier: Apache-2.0
#include "viewer/timelines.h"

#include <stdio.h>

#include "base/text.h"
#include "base/thread.h"
#include "report/spikes.h"
#include "viewer/labels.h"

#define SUMMARIES_MAX 2 /* a week's takes tens of megabytes, and the disk cache has the others */
#define SERIES_MAX 9 /* the page has that many colours */
#define FILTERED_FILES_MAX 1000
#define SPIKES_MAX 5
#define NAMED_SECONDS_MAX 60 /* a longer spike has too many files to read unasked */
#define READ_SLICE_NS (50 * NS_PER_MS)
#define ANSWER_WAIT_NS NS_PER_SEC
#define NAME_SIZE 4096

struct timeline {
	const struct history_kind *kind;
	size_t column;
	char *labels;
	struct filter filter;
	struct summary_options options;
	struct summary *summary;
	struct time_range range; /* of its files; open unless it has labels */
	uint64_t version; /* of the history, when it gave the files */
	size_t failures;
	struct error failure; /* the latest */
};

struct timelines {
	struct history *history;
	struct monitor monitor;
	struct timeline *at[SUMMARIES_MAX]; /* the last that was asked for is first; or NULL */
	bool stopping;
	unsigned int entering; /* atomic: threads that wait for the monitor */
	pthread_t reader;
};

/* A mutex is not fair, so the reader has to be told to give it up. */
static void enter(struct timelines *timelines)
{
	__atomic_add_fetch(&timelines->entering, 1, __ATOMIC_SEQ_CST);
	monitor_enter(&timelines->monitor);
	__atomic_sub_fetch(&timelines->entering, 1, __ATOMIC_SEQ_CST);
}

static struct timeline *timeline_new(const struct timeline_query *query)
{
	const Pprof__Profile *tables = query->kind->tables;
	struct timeline *timeline = xzalloc(sizeof(*timeline));

	timeline->kind = query->kind;
	timeline->column = query->column;
	timeline->labels = xasprintf("%s", query->labels);
	/* The default shares its cache with `report --timeline`. */
	if (query->column != query->kind->default_column)
		timeline->options.sample_type =
			tables->string_table[tables->sample_type[query->column]->type];
	if (*query->labels && labels_filter(&timeline->filter, query->labels))
		timeline->options.filter = &timeline->filter;
	timeline->summary = summary_new(&timeline->options);
	return timeline;
}

static void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	summary_free(timeline->summary);
	filter_free(&timeline->filter);
	free(timeline->labels);
	free(timeline);
}

static bool is_for(const struct timeline *timeline, const struct timeline_query *query)
{
	return timeline && timeline->kind == query->kind && timeline->column == query->column &&
	       !strcmp(timeline->labels, query->labels);
}

/* Makes the timeline for @query the first, with the history's present files. */
static struct timeline *choose(struct timelines *timelines, const struct timeline_query *query)
{
	struct time_range range = *query->labels ? query->range : (struct time_range){ 0 };
	uint64_t version = history_version(timelines->history);
	struct timeline **at = timelines->at, *chosen;
	size_t i = 0;

	while (i + 1 < SUMMARIES_MAX && !is_for(at[i], query))
		i++;
	chosen = at[i];
	if (!is_for(chosen, query)) {
		timeline_free(chosen);
		chosen = timeline_new(query);
	}
	if (chosen->version != version || memcmp(&chosen->range, &range, sizeof(range)) != 0) {
		struct inputs inputs = { 0 };

		history_select(timelines->history, query->kind, range, false, &inputs);
		summary_set_inputs(chosen->summary, &inputs);
		inputs_free(&inputs);
		chosen->version = version;
		chosen->range = range;
	}
	for (; i; i--)
		at[i] = at[i - 1];
	return at[0] = chosen;
}

/* Labels make every file be read again, which is worth it only for a few hours of them. */
static struct timeline_query affordable(struct timelines *timelines, struct timeline_query query)
{
	struct inputs inputs = { 0 };

	if (*query.labels)
		history_select(timelines->history, query.kind, query.range, false, &inputs);
	if (inputs.files.len > FILTERED_FILES_MAX)
		query.labels = "";
	inputs_free(&inputs);
	return query;
}

static void *read_files(void *context)
{
	struct timelines *timelines = context;
	struct error error;

	monitor_enter(&timelines->monitor);
	if (!timelines->at[0]) {
		const struct history_kind *kind = history_kind(timelines->history, NULL);

		choose(timelines, &(struct timeline_query){ .kind = kind,
							    .column = kind->default_column,
							    .labels = "" });
	}
	while (!timelines->stopping) {
		struct timeline *first = timelines->at[0];

		if (!summary_state(first->summary)->files_left ||
		    __atomic_load_n(&timelines->entering, __ATOMIC_SEQ_CST)) {
			monitor_wait(&timelines->monitor, NEVER);
		} else if (summary_read(first->summary, READ_SLICE_NS, &error)) {
			first->failure = error;
			first->failures++;
		}
	}
	monitor_leave(&timelines->monitor);
	return NULL;
}

struct timelines *timelines_start(struct history *history)
{
	struct timelines *timelines = xzalloc(sizeof(*timelines));

	timelines->history = history;
	monitor_init(&timelines->monitor);
	timelines->reader = thread_start("pyroprof-read", read_files, timelines);
	return timelines;
}

void timelines_stop(struct timelines *timelines)
{
	enter(timelines);
	timelines->stopping = true;
	monitor_publish(&timelines->monitor);
	pthread_join(timelines->reader, NULL);
	for (size_t i = 0; i < SUMMARIES_MAX; i++)
		timeline_free(timelines->at[i]);
	free(timelines);
}

static json_t *printable(const char *raw)
{
	char text[NAME_SIZE];

	text_printable(text, sizeof(text), raw ?: "");
	return json_string(text);
}

/* The page divides each value by its bucket's seconds, so a gauge's levels are multiplied here. */
static json_t *encode_values(const struct summary_table *table, const double *values, bool is_level)
{
	json_t *array = json_array();

	for (size_t i = 0; i < table->buckets; i++) {
		double value = values[i] * (is_level ? table->covered[i] : 1);

		json_array_append_new(array, json_real(value) ?: json_integer(0));
	}
	return array;
}

static json_t *encode_series(struct summary *summary, const struct summary_table *table)
{
	json_t *array = json_array();

	vec_for_each(series, &table->series)
		json_array_append_new(array,
				      json_pack("{so so}", "name",
						printable(summary_label(summary, series->group, 0)),
						"values",
						encode_values(table, series->values,
							      summary_state(summary)->is_gauge)));
	return array;
}

static json_t *encode_problem(const struct timeline *timeline)
{
	char text[sizeof(timeline->failure.text) + 64] = "";

	if (timeline->failures)
		snprintf(text, sizeof(text), "Files left out: %zu; %s", timeline->failures,
			 timeline->failure.text);
	return printable(text);
}

static bool has_line(const char *lines, const char *raw)
{
	char text[NAME_SIZE];
	size_t length;

	text_printable(text, sizeof(text), raw);
	for (; *lines; lines += length + (lines[length] == '\n')) {
		length = strcspn(lines, "\n");
		if (length == strlen(text) && !memcmp(lines, text, length))
			return true;
	}
	return false;
}

static void make_table(struct summary *summary, const struct timeline_query *query,
		       struct summary_table *table)
{
	VEC(uint32_t) pinned = { 0 };

	for (uint32_t group = 0; *query->services && group < summary_state(summary)->groups;
	     group++) {
		if (has_line(query->services, summary_label(summary, group, 0)))
			vec_push(&pinned, group);
	}
	summary_table(summary,
		      (struct summary_query){ .range = query->range,
					      .buckets = query->buckets,
					      .series = SERIES_MAX,
					      .pinned = pinned.at,
					      .pinned_count = pinned.len },
		      table);
	vec_free(&pinned);
}

static json_t *encode(const struct timeline *timeline, const struct timeline_query *query)
{
	struct summary *summary = timeline->summary;
	const struct summary_state *state = summary_state(summary);
	struct summary_table table;
	json_t *answer;

	make_table(summary, query, &table);
	answer = json_pack(
		"{so so sb ss sI sI sI sf so so s{sI so} sI sI so sb}", "name",
		printable(state->sample_type), "unit", printable(state->unit), "gauge",
		state->is_gauge, "key", summary_key(summary, 0), "start", (json_int_t)table.start,
		"end", (json_int_t)table.end, "step", (json_int_t)table.step, "coarse",
		state->is_gauge ? 0 : table.coarse_seconds, "recorded",
		encode_values(&table, table.covered, false), "series",
		encode_series(summary, &table), "rest", "count", (json_int_t)table.rest_groups,
		"values", encode_values(&table, table.rest.values, state->is_gauge), "read",
		(json_int_t)state->files, "left", (json_int_t)state->files_left, "problem",
		encode_problem(timeline), "isFiltered", timeline->options.filter != NULL);
	summary_table_free(&table);
	return answer;
}

json_t *timelines_answer(struct timelines *timelines, const struct timeline_query *asked)
{
	const struct timeline_query query = affordable(timelines, *asked);
	uint64_t deadline = now_ns() + ANSWER_WAIT_NS;

	for (;;) {
		const struct timeline *timeline;
		json_t *answer = NULL;
		bool is_due;

		enter(timelines);
		timeline = choose(timelines, &query);
		is_due = !summary_state(timeline->summary)->files_left || now_ns() >= deadline;
		if (is_due)
			answer = encode(timeline, &query);
		monitor_publish(&timelines->monitor);
		if (is_due)
			return answer;
		nanosleep(&(struct timespec){ .tv_nsec = READ_SLICE_NS / 2 }, NULL);
	}
}

static json_t *describe_spike(const struct timelines *timelines, const struct timeline *timeline,
			      struct spike *spike)
{
	const char *service =
		spike->group == SPIKE_ALL ? "" : summary_label(timeline->summary, spike->group, 0);
	struct inputs inputs = { 0 };
	struct arena arena = { 0 };
	json_t *answer;

	if (spike->end - spike->start <= NAMED_SECONDS_MAX) {
		const struct time_range around = {
			(spike->start - MIN(spike->start, NAMED_SECONDS_MAX)) * NS_PER_SEC,
			(spike->end + NAMED_SECONDS_MAX) * NS_PER_SEC
		};
		const struct spike_naming naming = { .summary = timeline->summary,
						     .options = &timeline->options,
						     .inputs = &inputs,
						     .arena = &arena };

		history_select(timelines->history, timeline->kind, around, false, &inputs);
		spikes_name(&naming, &(spike_list){ spike, 1, 1 });
	}
	answer = json_pack("{sI sI so so sf}", "start", (json_int_t)spike->start, "end",
			   (json_int_t)spike->end, "service", printable(service), "function",
			   printable(spike->function.name), "extra", spike->extra);
	inputs_free(&inputs);
	arena_free(&arena);
	return answer;
}

json_t *timelines_spikes(struct timelines *timelines, const struct timeline_query *asked)
{
	const struct timeline_query query = affordable(timelines, *asked);
	const struct timeline *timeline;
	json_t *answer = json_array();
	spike_list spikes = { 0 };

	enter(timelines);
	timeline = choose(timelines, &query);
	spikes_find(timeline->summary, query.range, SPIKES_MAX, &spikes);
	vec_for_each(spike, &spikes)
		json_array_append_new(answer, describe_spike(timelines, timeline, spike));
	monitor_publish(&timelines->monitor);
	vec_free(&spikes);
	return answer;
}
