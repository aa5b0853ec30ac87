// SPDX-License-Identifier: Apache-2.0
/* Writes a timeline as one JSON object. Scripts rely on its fields, so they are only added to. */
#include <math.h>

#include "base/text.h"
#include "report/coverage.h"
#include "report/timeline.h"

#define BUCKETS_MAX 7200 /* so that the history that a daemon keeps by default is by the second */
#define KEY_SIZE 512

static json_t *amount_json(double value)
{
	return json_integer(llround(MIN(value, 0x1p62)));
}

static json_t *moment_json(uint64_t second)
{
	char text[COVERAGE_TEXT_SIZE];

	coverage_format_moment(text, sizeof(text), second * NS_PER_SEC);
	return json_string(text);
}

static json_t *labels_json(const struct timeline *timeline, uint32_t group)
{
	json_t *labels = group == SPIKE_ALL ? json_null() : json_object();
	char key[KEY_SIZE];

	for (size_t i = 0; group != SPIKE_ALL && i < timeline->state->keys; i++) {
		text_printable(key, sizeof(key), summary_key(timeline->summary, i));
		json_object_set_new(labels, key,
				    text_json(summary_label(timeline->summary, group, i)));
	}
	return labels;
}

static json_t *buckets_json(const struct summary_table *table, const double *values)
{
	json_t *array = json_array();

	for (size_t i = 0; i < table->buckets; i++)
		json_array_append_new(array, table->covered[i] > 0 || values[i] > 0
						     ? amount_json(values[i])
						     : json_null());
	return array;
}

/* Adds to @object, and returns it. */
static json_t *series_json(json_t *object, const struct summary_table *table,
			   const struct summary_series *series)
{
	json_object_set_new(object, "total", amount_json(series->total));
	json_object_set_new(object, "values", buckets_json(table, series->values));
	json_object_set_new(object, "peaks", buckets_json(table, series->peaks));
	return object;
}

static json_t *function_json(const struct spike_function *function)
{
	if (!function->name)
		return json_null();
	return json_pack("{so so so so so sf}", "name", text_json(function->name), "file",
			 text_json(function->file), "source", text_json(function->source), "line",
			 function->line ? json_integer(function->line) : json_null(), "value",
			 amount_json(function->value), "extra_percent", 100 * function->share);
}

static json_t *spike_json(const struct timeline *timeline, const struct spike *spike)
{
	return json_pack("{so so sI sb so so so so so so so}", "start", moment_json(spike->start),
			 "end", moment_json(spike->end), "seconds",
			 (json_int_t)(spike->end - spike->start), "coarse", spike->is_coarse,
			 "labels", labels_json(timeline, spike->group), "total",
			 amount_json(spike->total), "extra", amount_json(spike->extra), "peak",
			 amount_json(spike->peak), "usual", amount_json(spike->usual), "function",
			 function_json(&spike->function), "under", function_json(&spike->under));
}

static json_t *heading_json(const struct timeline *timeline, const struct summary_table *table)
{
	const struct summary_state *state = timeline->state;
	json_t *notes = json_array();

	vec_for_each(note, &timeline->notes)
		json_array_append_new(notes, text_json(*note));
	return json_pack("{so so so sb so so so so so sI sf sf}", "title",
			 text_json(timeline->options->title), "sample_type",
			 text_json(state->sample_type), "unit", text_json(state->unit), "gauge",
			 state->is_gauge, "start", moment_json(table->start), "end",
			 moment_json(table->end), "duration_ns",
			 amount_json(table->covered_total * NS_PER_SEC), "total",
			 amount_json(table->all.total), "notes", notes, "step_seconds",
			 (json_int_t)table->step, "coarse_percent", 100 * table->coarse_share,
			 "coarse_seconds", table->coarse_seconds);
}

void timeline_write_json(FILE *out, const struct timeline *timeline)
{
	json_t *spikes = json_array(), *covered = json_array(), *groups = json_array();
	json_t *object, *rest;
	struct summary_table table;

	timeline_table(timeline, BUCKETS_MAX, &table);
	vec_for_each(spike, &timeline->spikes)
		json_array_append_new(spikes, spike_json(timeline, spike));
	for (size_t i = 0; i < table.buckets; i++)
		json_array_append_new(covered, json_real(table.covered[i]));
	vec_for_each(series, &table.series) {
		json_t *group = json_pack("{so}", "labels", labels_json(timeline, series->group));

		json_array_append_new(groups, series_json(group, &table, series));
	}
	rest = json_pack("{sI}", "count", (json_int_t)table.rest_groups);
	object = heading_json(timeline, &table);
	json_object_set_new(object, "spikes", spikes);
	json_object_set_new(object, "covered_seconds", covered);
	json_object_set_new(object, "all", series_json(json_object(), &table, &table.all));
	json_object_set_new(object, "groups", groups);
	json_object_set_new(object, "rest", series_json(rest, &table, &table.rest));
	json_dumpf(object, out, JSON_INDENT(2) | JSON_PRESERVE_ORDER | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(object);
	summary_table_free(&table);
}
