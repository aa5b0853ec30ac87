// SPDX-License-Identifier: Apache-2.0
#include "profile/merge.h"

#include <inttypes.h>

#include "base/vec.h"
#include "profile/pprof.h"
#include "profile/value.h"

/* One file on its way in. */
struct import {
	struct profile *to;
	const Pprof__Profile *from;
	uint64_t *mapping_ids, *location_ids; /* ours, by the file's; 0 until added */
	VEC(uint64_t) stack;
	VEC(struct profile_line) lines;
	VEC(struct profile_label) labels;
};

static bool same_type(const Pprof__Profile *a, const Pprof__ValueType *in_a,
		      const Pprof__Profile *b, const Pprof__ValueType *in_b)
{
	return !strcmp(a->string_table[in_a->type], b->string_table[in_b->type]) &&
	       !strcmp(a->string_table[in_a->unit], b->string_table[in_b->unit]);
}

static int check_types(const Pprof__Profile *to, const Pprof__Profile *from, struct error *error)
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

static void import_types(struct profile *to, const Pprof__Profile *from)
{
	char **text = from->string_table;

	for (size_t i = 0; i < from->n_sample_type; i++)
		profile_add_type(to, text[from->sample_type[i]->type],
				 text[from->sample_type[i]->unit]);
	profile_set_default_type(to, text[from->default_sample_type]);
}

/* Values are already scaled, so any period leaves them right. The shortest loses no detail. */
static void import_period(struct merge *merge, const Pprof__Profile *from)
{
	int64_t period = profile_message(merge->profile)->period;

	if (!from->period_type)
		return;
	if (period && from->period && period != from->period)
		merge->periods_differ = true;
	if (!period || (from->period && from->period < period))
		profile_set_period(merge->profile, from->string_table[from->period_type->type],
				   from->string_table[from->period_type->unit], from->period);
}

static void import_time(struct profile *to, const Pprof__Profile *from)
{
	const Pprof__Profile *sum = profile_message(to);
	int64_t start = sum->time_nanos, duration = sum->duration_nanos;

	if (!start || (from->time_nanos && from->time_nanos < start))
		start = from->time_nanos;
	profile_set_time(to, start, duration + MIN(from->duration_nanos, INT64_MAX - duration));
}

static uint64_t import_mapping(struct import *import, const Pprof__Mapping *mapping)
{
	struct profile_mapping ours = {
		.file = import->from->string_table[mapping->filename],
		.build_id = import->from->string_table[mapping->build_id],
		.start = mapping->memory_start,
		.limit = mapping->memory_limit,
		.file_offset = mapping->file_offset,
		.has_lines = mapping->has_line_numbers,
	};

	return profile_add_mapping(import->to, &ours);
}

static uint64_t import_location(struct import *import, const Pprof__Location *location)
{
	char **text = import->from->string_table;

	import->lines.len = 0;
	for (size_t i = 0; i < location->n_line; i++) {
		const Pprof__Function *function =
			import->from->function[location->line[i]->function_id - 1];
		struct profile_line line = {
			.name = text[function->name ? function->name : function->system_name],
			.system_name = text[function->system_name],
			.file = text[function->filename],
			.line = location->line[i]->line,
			.start_line = function->start_line,
		};

		if (*line.name)
			vec_push(&import->lines, line);
	}
	return profile_add_location(import->to, import->mapping_ids[location->mapping_id],
				    location->address, import->lines.at, import->lines.len);
}

static void read_labels(struct import *import, const Pprof__Sample *sample)
{
	char **text = import->from->string_table;

	import->labels.len = 0;
	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];
		struct profile_label ours = {
			.key = text[label->key],
			.text = label->str ? text[label->str] : NULL,
			.number = label->num,
			.unit = text[label->num_unit],
		};

		vec_push(&import->labels, ours);
	}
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

static void import_sample(struct import *import, const Pprof__Sample *sample)
{
	import->stack.len = 0;
	for (size_t i = 0; i < sample->n_location_id; i++) {
		uint64_t id = sample->location_id[i];

		if (!import->location_ids[id])
			import->location_ids[id] =
				import_location(import, import->from->location[id - 1]);
		vec_push(&import->stack, import->location_ids[id]);
	}
	profile_add_sample(import->to, import->stack.at, import->stack.len, sample->value,
			   import->labels.at, import->labels.len);
}

static void import_samples(struct merge *merge, const Pprof__Profile *from, struct arena *arena)
{
	struct import import = {
		.to = merge->profile,
		.from = from,
		.mapping_ids = arena_alloc(arena, (from->n_mapping + 1) * sizeof(uint64_t)),
		.location_ids = arena_alloc(arena, (from->n_location + 1) * sizeof(uint64_t)),
	};

	/* In order, used or not, to keep the main executable first. */
	for (size_t i = 0; i < from->n_mapping; i++)
		import.mapping_ids[i + 1] = import_mapping(&import, from->mapping[i]);
	for (size_t i = 0; i < from->n_sample; i++) {
		read_labels(&import, from->sample[i]);
		if (passes_filters(merge, &import))
			import_sample(&import, from->sample[i]);
		else
			merge->filtered_out++;
	}
	vec_free(&import.stack);
	vec_free(&import.lines);
	vec_free(&import.labels);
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

static int merge_message(struct merge *merge, const char *path, const Pprof__Profile *from,
			 struct arena *arena, struct error *error)
{
	const Pprof__Profile *sum = profile_message(merge->profile);
	struct error cause;

	if (!sum->n_sample_type)
		import_types(merge->profile, from);
	else if (check_types(sum, from, &cause))
		return fail(error, "cannot merge %s: %s (report each kind by itself)", path,
			    cause.text);
	if (!sums_fit(merge, from))
		return fail(error, "cannot merge %s: the values overflow 64 bits (%s)", path,
			    "leave it out, or give fewer files");
	import_period(merge, from);
	import_time(merge->profile, from);
	for (size_t i = 0; i < from->n_comment; i++)
		profile_add_comment(merge->profile, from->string_table[from->comment[i]]);
	import_samples(merge, from, arena);
	return 0;
}

int merge_file(struct merge *merge, const char *path, struct error *error)
{
	struct arena arena = { 0 };
	const Pprof__Profile *from = pprof_read(path, &arena, error);
	int result = from ? merge_message(merge, path, from, &arena, error) : -1;

	arena_free(&arena);
	return result;
}
