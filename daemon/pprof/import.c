// SPDX-License-Identifier: Apache-2.0
#include "pprof/import.h"
#include "pprof/times.h"

void import_init(struct import *import, struct profile *to, const Pprof__Profile *from)
{
	*import = (struct import){
		.to = to,
		.from = from,
		.mapping_ids = xzalloc((from->n_mapping + 1) * sizeof(uint64_t)),
		.location_ids = xzalloc((from->n_location + 1) * sizeof(uint64_t)),
		.function_ids = xzalloc((from->n_function + 1) * sizeof(uint64_t)),
	};
}

void import_uninit(struct import *import)
{
	free(import->mapping_ids);
	free(import->location_ids);
	free(import->function_ids);
	interner_free(&import->stacks.keys);
	vec_free(&import->stacks.indexes);
	interner_free(&import->label_lists.keys);
	vec_free(&import->label_lists.indexes);
	vec_free(&import->key);
	vec_free(&import->stack);
	vec_free(&import->lines);
	vec_free(&import->labels);
}

void import_header(struct import *import)
{
	const Pprof__Profile *from = import->from;
	char **text = from->string_table;

	for (size_t i = 0; i < from->n_sample_type; i++)
		profile_add_type(import->to, text[from->sample_type[i]->type],
				 text[from->sample_type[i]->unit]);
	profile_set_default_type(import->to, text[from->default_sample_type]);
	if (from->period_type)
		profile_set_period(import->to, text[from->period_type->type],
				   text[from->period_type->unit], from->period);
	profile_set_time(import->to, from->time_nanos, from->duration_nanos);
}

void import_comments(struct import *import)
{
	for (size_t i = 0; i < import->from->n_comment; i++)
		profile_add_comment(import->to,
				    import->from->string_table[import->from->comment[i]]);
}

uint64_t import_mapping(struct import *import, uint64_t id)
{
	if (id && !import->mapping_ids[id]) {
		const Pprof__Mapping *mapping = import->from->mapping[id - 1];
		struct profile_mapping ours = {
			.file = import->from->string_table[mapping->filename],
			.build_id = import->from->string_table[mapping->build_id],
			.start = mapping->memory_start,
			.limit = mapping->memory_limit,
			.file_offset = mapping->file_offset,
			.has_lines = mapping->has_line_numbers,
		};

		import->mapping_ids[id] = profile_add_mapping(import->to, &ours);
	}
	return import->mapping_ids[id];
}

void import_mappings(struct import *import)
{
	for (size_t id = 1; id <= import->from->n_mapping; id++)
		import_mapping(import, id);
}

static uint64_t add_location(struct import *import, const Pprof__Location *location)
{
	char **text = import->from->string_table;

	import->lines.len = 0;
	for (size_t i = 0; i < location->n_line; i++) {
		uint64_t id = location->line[i]->function_id;
		const Pprof__Function *function = import->from->function[id - 1];
		struct profile_line line = {
			.name = text[function->name ? function->name : function->system_name],
			.system_name = text[function->system_name],
			.file = text[function->filename],
			.line = location->line[i]->line,
			.start_line = function->start_line,
		};

		if (!*line.name)
			continue;
		line.function_id =
			import->function_ids[id] ?: profile_add_function(import->to, &line);
		import->function_ids[id] = line.function_id;
		vec_push(&import->lines, line);
	}
	return profile_add_location(
		import->to, import_mapping(import, location->mapping_id),
		import->without_addresses && import->lines.len ? 0 : location->address,
		import->lines.at, import->lines.len);
}

void import_labels(struct import *import, const Pprof__Sample *sample)
{
	char **text = import->from->string_table;

	import->labels.len = 0;
	import->times.index = 0;
	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];
		struct profile_label ours = {
			.key = text[label->key],
			.text = label->str ? text[label->str] : NULL,
			.number = label->num,
			.unit = text[label->num_unit],
		};

		if (!label_is_time(import->from, label))
			vec_push(&import->labels, ours);
	}
}

void import_times(struct import *import, const Pprof__Sample *sample)
{
	size_t others = import->labels.len;

	for (size_t i = 0; i < sample->n_label; i++) {
		if (label_is_time(import->from, sample->label[i]))
			vec_push(&import->labels,
				 { .key = PROFILE_LABEL_TIME, .number = sample->label[i]->num });
	}
	if (import->labels.len > others)
		import->times = profile_add_labels(import->to, import->labels.at + others,
						   import->labels.len - others);
	import->labels.len = others;
}

void import_stack(struct import *import, const Pprof__Sample *sample)
{
	import->stack.len = 0;
	vec_reserve(&import->stack, sample->n_location_id);
	for (size_t i = 0; i < sample->n_location_id; i++) {
		uint64_t id = sample->location_id[i];

		if (!import->location_ids[id])
			import->location_ids[id] =
				add_location(import, import->from->location[id - 1]);
		import->stack.at[i] = import->location_ids[id];
	}
	import->stack.len = sample->n_location_id;
}

static struct compact_sample intern_sample(struct import *import)
{
	return (struct compact_sample){
		profile_add_stack(import->to, import->stack.at, import->stack.len),
		profile_add_labels(import->to, import->labels.at, import->labels.len).index,
		import->times.index,
	};
}

size_t import_add(struct import *import, const int64_t *values)
{
	return compact_add_sample(profile_compact(import->to), intern_sample(import), values);
}

static uint32_t shared_labels(struct import *import, const Pprof__Sample *sample)
{
	struct import_memo *memo = &import->label_lists;
	uint32_t index;

	import->key.len = 0;
	for (size_t i = 0; i < sample->n_label; i++) {
		if (!label_is_time(import->from, sample->label[i]))
			vec_push(&import->key, (uintptr_t)sample->label[i]);
	}
	index = intern(&memo->keys, import->key.at, import->key.len * sizeof(uintptr_t));
	if (index == memo->indexes.len) {
		import_labels(import, sample);
		vec_push(&memo->indexes,
			 profile_add_labels(import->to, import->labels.at, import->labels.len)
				 .index);
	}
	return memo->indexes.at[index];
}

static uint32_t shared_stack(struct import *import, const Pprof__Sample *sample)
{
	const uintptr_t key[] = { (uintptr_t)sample->location_id, sample->n_location_id };
	struct import_memo *memo = &import->stacks;
	uint32_t index = intern_fixed(&memo->keys, key, sizeof(key));

	if (index == memo->indexes.len) {
		import_stack(import, sample);
		vec_push(&memo->indexes,
			 profile_add_stack(import->to, import->stack.at, import->stack.len));
	}
	return memo->indexes.at[index];
}

size_t import_sample(struct import *import, const Pprof__Sample *sample, const int64_t *values)
{
	struct compact_sample ours = { .labels = shared_labels(import, sample) };

	ours.stack = shared_stack(import, sample);
	return compact_add_sample(profile_compact(import->to), ours, values);
}

void import_append(struct import *import, const int64_t *values)
{
	compact_append_sample(profile_compact(import->to), intern_sample(import), values);
}

void import_set_label(struct import *import, const char *key, const char *text)
{
	for (size_t i = import->labels.len; i--;) {
		if (!strcmp(import->labels.at[i].key, key))
			vec_remove(&import->labels, i);
	}
	if (text)
		vec_push(&import->labels, { .key = key, .text = text });
}
