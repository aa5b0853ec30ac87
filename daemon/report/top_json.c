// SPDX-License-Identifier: Apache-2.0
/* Writes the tables as one JSON object. Scripts rely on its fields, so they are only added to. */
#include <math.h>

#include "base/text.h"
#include "report/coverage.h"
#include "report/gate.h"
#include "report/top.h"

#define KEY_SIZE 512

static void set_integer(json_t *object, const char *key, int64_t value)
{
	json_object_set_new(object, key, json_integer(value));
}

static void set_text(json_t *object, const char *key, const char *text)
{
	json_object_set_new(object, key, text_json(text));
}

static json_t *percent_json(double part, int64_t whole)
{
	return whole ? json_real(100 * part / (double)whole) : json_null();
}

static void set_change(json_t *object, const struct top *top, const struct tally *tally,
		       double noise)
{
	int64_t change = tally_change(tally);

	set_integer(object, "base", tally->value[BASE]);
	set_integer(object, "change", change);
	json_object_set_new(object, "change_percent",
			    percent_json((double)change, tally->value[BASE]));
	json_object_set_new(object, "noise",
			    top->has_noise ? json_integer(llround(MIN(noise, 0x1p62)))
					   : json_null());
	json_object_set_new(object, "significant",
			    top->has_noise ? json_boolean((double)llabs(change) > noise)
					   : json_null());
}

static void set_part(json_t *object, const char *key, const struct top_part *part)
{
	json_object_set_new(object, key,
			    part->name ? json_pack("{so sI}", "name", text_json(part->name),
						   "value", (json_int_t)part->value)
				       : json_null());
}

static void set_function(json_t *object, const struct view *view, const struct top_row *row)
{
	set_text(object, "name", row->frame.name);
	set_text(object, "file", top_file(row));
	set_text(object, "source", row->frame.source);
	if (view->options->lines)
		json_object_set_new(object, "line",
				    row->line ? json_integer(row->line) : json_null());
	set_integer(object, "self", row->self.value[NEW]);
	set_integer(object, "total", row->total.value[NEW]);
	if (view->differential)
		set_integer(object, "total_change", tally_change(&row->total));
	set_part(object, "callee", &row->parts[PART_CALLEE]);
	set_part(object, "cause", &row->parts[PART_CAUSE]);
	set_part(object, "heap", &row->parts[PART_HEAP]);
}

static void set_group(json_t *object, const struct top *top, const struct top_row *row)
{
	json_t *labels = json_object();
	char key[KEY_SIZE];

	for (size_t i = 0; i < top->key_count; i++) {
		text_printable(key, sizeof(key), top->keys[i]);
		set_text(labels, key, row->labels[i]);
	}
	json_object_set_new(object, "labels", labels);
	set_integer(object, "total", row->self.value[NEW]);
	set_part(object, "function", &row->parts[PART_FUNCTION]);
}

static void set_rows(json_t *object, const char *key, const struct view *view,
		     const struct top *top)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < MIN(top->rows.len, view->options->top ?: SIZE_MAX); i++) {
		const struct top_row *row = &top->rows.at[i];
		json_t *entry = json_object();

		if (view->options->labels) {
			set_text(entry, "value", row->labels[0]);
			set_integer(entry, "total", row->self.value[NEW]);
		} else if (top->key_count) {
			set_group(entry, top, row);
		} else {
			set_function(entry, view, row);
		}
		if (view->differential)
			set_change(entry, top, &row->self, row->noise);
		json_array_append_new(rows, entry);
	}
	set_integer(object, "row_count", (int64_t)top->rows.len);
	json_object_set_new(object, key, rows);
}

static json_t *labels_json(struct view *view)
{
	json_t *labels = json_array();
	text_list keys = { 0 };

	top_label_keys(view->message, &keys);
	vec_for_each(key, &keys) {
		json_t *label = json_pack("{so}", "name", text_json(*key));
		struct top top;

		top_of_labels(&top, view, key, 1, false);
		set_rows(label, "values", view, &top);
		json_array_append_new(labels, label);
		top_free(&top);
	}
	vec_free(&keys);
	return labels;
}

static void set_moment(json_t *object, const char *key, uint64_t ns)
{
	char text[COVERAGE_TEXT_SIZE] = "";

	if (ns)
		coverage_format_moment(text, sizeof(text), ns);
	set_text(object, key, text);
}

static void set_heading(json_t *object, const struct view *view, const struct top *top)
{
	const Pprof__Profile *message = view->message;
	const struct coverage_notes notes = coverage_notes(message);
	const struct coverage coverage = coverage_of(message);
	json_t *texts = json_array();

	set_text(object, "title", view->options->title);
	set_text(object, "sample_type", view->type_name);
	set_text(object, "unit", view->unit);
	set_moment(object, "start", coverage.start_ns);
	set_moment(object, "end", coverage.end_ns);
	set_integer(object, "duration_ns", message->duration_nanos);
	set_integer(object, "total", top->total.value[NEW]);
	for (size_t i = 0; i < notes.count; i++)
		json_array_append_new(texts, text_json(notes.lines[i]));
	for (size_t i = 0; i < message->n_comment; i++) {
		const char *comment = message->string_table[message->comment[i]];

		if (starts_with(comment, PROFILE_NOTE) ||
		    starts_with(comment, "base: " PROFILE_NOTE))
			json_array_append_new(texts, text_json(comment));
	}
	json_object_set_new(object, "notes", texts);
}

static void set_difference(json_t *object, const struct top *top, const struct gate *gate)
{
	set_change(object, top, &top->total,
		   top->has_noise ? noise_of_total(&top->noise, &top->total) : 0);
	json_object_set_new(object, "base_scale",
			    top->has_noise ? json_real(top->noise.scale) : json_null());
	if (gate)
		json_object_set_new(object, "gate",
				    json_pack("{sf ss}", "limit_percent", 100 * gate->limit,
					      "verdict", verdict_names[gate->verdict]));
}

void top_write_json(FILE *out, struct view *view)
{
	json_t *object = json_object();
	struct top top;

	top_of_view(&top, view);
	set_heading(object, view, &top);
	if (view->differential)
		set_difference(object, &top, view->options->gate);
	if (view->options->labels)
		json_object_set_new(object, "labels", labels_json(view));
	else
		set_rows(object, top.key_count ? "groups" : "functions", view, &top);
	json_dumpf(object, out, JSON_INDENT(2) | JSON_PRESERVE_ORDER | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(object);
	top_explain_lines(&top, view->options->top ?: SIZE_MAX);
	top_free(&top);
}
