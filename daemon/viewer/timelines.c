// SPDX-License-Identifier: Apache-2.0
#include "viewer/timelines.h"

#include <stdio.h>

#include "base/text.h"
#include "base/thread.h"
#include "report/summary.h"

#define SUMMARIES_MAX 2 /* a week's takes tens of megabytes, and the disk cache has the others */
#define SERIES_MAX 9 /* the page has that many colours */
#define READ_SLICE_NS (50 * NS_PER_MS)
#define ANSWER_WAIT_NS NS_PER_SEC
#define NAME_SIZE 4096

struct timeline {
	const struct history_kind *kind;
	size_t column;
	struct summary *summary; /* NULL in an unused one */
	uint64_t version; /* of the history, when it gave the files */
	size_t failures;
	struct error failure; /* the latest */
};

struct timelines {
	struct history *history;
	struct monitor monitor;
	struct timeline at[SUMMARIES_MAX]; /* the last that was asked for is first */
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

/* Makes the timeline of @kind and @column the first, with the history's present files. */
static struct timeline *choose(struct timelines *timelines, const struct history_kind *kind,
			       size_t column)
{
	const Pprof__Profile *tables = kind->tables;
	uint64_t version = history_version(timelines->history);
	struct timeline *at = timelines->at, chosen;
	size_t i = 0;

	while (i + 1 < SUMMARIES_MAX && (at[i].kind != kind || at[i].column != column))
		i++;
	chosen = at[i];
	if (chosen.kind != kind || chosen.column != column) {
		/* The default shares its cache with `report --timeline`. */
		struct summary_options options = { 0 };

		if (column != kind->default_column)
			options.sample_type =
				tables->string_table[tables->sample_type[column]->type];
		summary_free(chosen.summary);
		chosen = (struct timeline){ .kind = kind, .column = column };
		chosen.summary = summary_new(&options);
	}
	if (chosen.version != version) {
		struct inputs inputs = { 0 };

		history_select(timelines->history, kind, (struct time_range){ 0 }, false, &inputs);
		summary_set_inputs(chosen.summary, &inputs);
		inputs_free(&inputs);
		chosen.version = version;
	}
	memmove(at + 1, at, i * sizeof(*at));
	*at = chosen;
	return at;
}

static void *read_files(void *context)
{
	struct timelines *timelines = context;
	struct timeline *first = timelines->at;
	struct error error;

	monitor_enter(&timelines->monitor);
	if (!first->summary) {
		const struct history_kind *kind = history_kind(timelines->history, NULL);

		choose(timelines, kind, kind->default_column);
	}
	while (!timelines->stopping) {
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
		summary_free(timelines->at[i].summary);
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

static json_t *encode(const struct timeline *timeline, const struct timeline_query *query)
{
	struct summary *summary = timeline->summary;
	const struct summary_state *state = summary_state(summary);
	struct summary_table table;
	json_t *answer;

	summary_table(summary, (struct summary_query){ query->range, query->buckets, SERIES_MAX },
		      &table);
	answer = json_pack(
		"{so so sb ss sI sI sI sf so so s{sI so} sI sI so}", "name",
		printable(state->sample_type), "unit", printable(state->unit), "gauge",
		state->is_gauge, "key", summary_key(summary, 0), "start", (json_int_t)table.start,
		"end", (json_int_t)table.end, "step", (json_int_t)table.step, "coarse",
		state->is_gauge ? 0 : table.coarse_seconds, "recorded",
		encode_values(&table, table.covered, false), "series",
		encode_series(summary, &table), "rest", "count", (json_int_t)table.rest_groups,
		"values", encode_values(&table, table.rest.values, state->is_gauge), "read",
		(json_int_t)state->files, "left", (json_int_t)state->files_left, "problem",
		encode_problem(timeline));
	summary_table_free(&table);
	return answer;
}

json_t *timelines_answer(struct timelines *timelines, const struct timeline_query *query)
{
	uint64_t deadline = now_ns() + ANSWER_WAIT_NS;

	for (;;) {
		const struct timeline *timeline;
		json_t *answer = NULL;
		bool is_due;

		enter(timelines);
		timeline = choose(timelines, query->kind, query->column);
		is_due = !summary_state(timeline->summary)->files_left || now_ns() >= deadline;
		if (is_due)
			answer = encode(timeline, query);
		monitor_publish(&timelines->monitor);
		if (is_due)
			return answer;
		nanosleep(&(struct timespec){ .tv_nsec = READ_SLICE_NS / 2 }, NULL);
	}
}
