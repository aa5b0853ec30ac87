// SPDX-License-Identifier: Apache-2.0
#include "sink/slice_profile.h"

#include "base/text.h"
#include "pprof/pprof.h"
#include "sink/kind.h"

#define MARKER_ID 0 /* stands for the location and the function of [truncated] */

/* From the indexes or ids in the batch's profile to those in the slice's. */
struct index_map {
	struct interner keys;
	VEC(uint32_t) values;
};

struct slicer {
	const struct slice *slice;
	const struct compact_profile *from;
	const struct sink_config *server; /* NULL for a copy */
	struct slice_profile *to;
	struct interner
		strings; /* Pyroscope needs each to have one index, as it looks keys up by text */
	struct interner mappings, functions, locations; /* a key's index is its new id less one */
	struct index_map stacks, label_lists, time_lists;
	VEC(uint32_t) added; /* the labels that each sample of the current series gains */
	pair_list overrides; /* the same, as text */
	VEC(uint32_t) list;
	VEC(int64_t) values;
};

static int64_t add_string(struct slicer *slicer, const char *text)
{
	uint32_t index = intern(&slicer->strings, text, strlen(text));

	if (index == slicer->to->strings.len)
		vec_push(&slicer->to->strings, (char *)text);
	return index;
}

static int64_t copy_string(struct slicer *slicer, int64_t index)
{
	return index ? add_string(slicer, slicer->from->tables.string_table[index]) : 0;
}

/* Like add_string(), for text that is not the batch's, and so may not be UTF-8 or last as long. */
static int64_t add_text(struct slicer *slicer, const char *text)
{
	size_t size = strlen(text) * TEXT_REPLACEMENT_SIZE + 1;
	char *valid = arena_alloc(&slicer->to->arena, size);

	text_valid(valid, size, text);
	return add_string(slicer, valid);
}

#define COPY(slicer, entry) arena_copy(&(slicer)->to->arena, entry, sizeof(*(entry)))
#define COPY_STRING(slicer, entry, field) \
	PPROF_SET(entry, field, copy_string(slicer, (entry)->field))

static Pprof__ValueType *copy_type(struct slicer *slicer, const Pprof__ValueType *from)
{
	Pprof__ValueType *type = COPY(slicer, from);

	COPY_STRING(slicer, type, type);
	COPY_STRING(slicer, type, unit);
	return type;
}

static uint32_t renumber(struct interner *ids, uint32_t id)
{
	return intern_fixed(ids, &id, sizeof(id)) + 1;
}

static uint32_t copy_mapping(struct slicer *slicer, uint32_t from)
{
	uint32_t id = from ? renumber(&slicer->mappings, from) : 0;
	Pprof__Mapping *mapping;

	if (id <= slicer->to->mappings.len)
		return id;
	mapping = COPY(slicer, slicer->from->tables.mapping[from - 1]);
	mapping->id = id;
	COPY_STRING(slicer, mapping, filename);
	COPY_STRING(slicer, mapping, build_id);
	vec_push(&slicer->to->mappings, mapping);
	return id;
}

static uint32_t copy_function(struct slicer *slicer, uint32_t from)
{
	static const Pprof__Function marker = PPROF__FUNCTION__INIT;
	uint32_t id = renumber(&slicer->functions, from);
	Pprof__Function *function;

	if (id <= slicer->to->functions.len)
		return id;
	function =
		COPY(slicer, from == MARKER_ID ? &marker : slicer->from->tables.function[from - 1]);
	PPROF_SET(function, id, id);
	COPY_STRING(slicer, function, name);
	COPY_STRING(slicer, function, system_name);
	COPY_STRING(slicer, function, filename);
	if (from == MARKER_ID)
		PPROF_SET(function, name, add_string(slicer, PROFILE_FRAME_TRUNCATED));
	vec_push(&slicer->to->functions, function);
	return id;
}

static void add_location(struct slicer *slicer, uint32_t from, uint32_t id)
{
	Pprof__Line marker_line = PPROF__LINE__INIT, *marker_lines = &marker_line, **lines;
	Pprof__Location marker = PPROF__LOCATION__INIT, *location;

	marker.line = &marker_lines;
	marker.n_line = 1;
	location =
		COPY(slicer, from == MARKER_ID ? &marker : slicer->from->tables.location[from - 1]);
	lines = arena_alloc(&slicer->to->arena, location->n_line * sizeof(void *));
	for (size_t i = 0; i < location->n_line; i++) {
		lines[i] = COPY(slicer, location->line[i]);
		PPROF_SET(lines[i], function_id, copy_function(slicer, lines[i]->function_id));
	}
	location->line = lines;
	PPROF_SET(location, id, id);
	PPROF_SET(location, mapping_id, copy_mapping(slicer, location->mapping_id));
	vec_push(&slicer->to->locations, location);
}

static uint32_t copy_stack(struct slicer *slicer, uint32_t index)
{
	struct index_list stack = compact_list(&slicer->from->stacks, index);
	/* Drop the root end here, because the server would drop the leaf end. */
	size_t depth = slicer->server ? MIN(stack.len, slicer->server->max_depth) : stack.len;

	slicer->list.len = 0;
	vec_reserve(&slicer->list, depth);
	for (size_t i = 0; i < depth; i++) {
		uint32_t from = i + 1 == depth && depth < stack.len ? MARKER_ID : stack.at[i];

		slicer->list.at[i] = renumber(&slicer->locations, from);
		if (slicer->list.at[i] > slicer->to->locations.len)
			add_location(slicer, from, slicer->list.at[i]);
	}
	return compact_add_list(&slicer->to->compact.stacks, slicer->list.at, depth);
}

static bool is_wanted(const struct slicer *slicer, const char *name)
{
	const struct sink_config *sink = slicer->server;

	if (pairs_get(&slicer->overrides, name))
		return false;
	return !sink ||
	       (label_is_per_sample(name) &&
		(sink->thread_names || strcmp(name, PROFILE_LABEL_THREAD) != 0) &&
		(sink->kind->takes_executable || strcmp(name, PROFILE_LABEL_EXECUTABLE) != 0) &&
		(!sink->no_trace_ids || strcmp(name, PROFILE_LABEL_TRACE) != 0));
}

/* Sets @slicer->list to the wanted labels of a list. */
static void list_labels(struct slicer *slicer, uint32_t index)
{
	struct index_list labels = compact_list(&slicer->from->label_lists, index);
	char *const *text = slicer->from->tables.string_table;

	slicer->list.len = 0;
	for (size_t i = 0; i < labels.len; i++) {
		struct compact_label label = *compact_label(slicer->from, labels.at[i]);

		if (!is_wanted(slicer, text[label.key]))
			continue;
		label.key = copy_string(slicer, label.key);
		label.str = copy_string(slicer, label.str);
		label.num_unit = copy_string(slicer, label.num_unit);
		vec_push(&slicer->list, compact_add_label(&slicer->to->compact, label));
	}
}

static uint32_t copy_times(struct slicer *slicer, uint32_t index)
{
	list_labels(slicer, index);
	return compact_add_list(&slicer->to->compact.label_lists, slicer->list.at,
				slicer->list.len);
}

static uint32_t copy_labels(struct slicer *slicer, uint32_t index)
{
	list_labels(slicer, index);
	vec_append(&slicer->list, slicer->added.at, slicer->added.len);
	return compact_add_list(&slicer->to->compact.label_lists, slicer->list.at,
				slicer->list.len);
}

static uint32_t copy_once(struct slicer *slicer, struct index_map *map, uint32_t from,
			  uint32_t (*copy)(struct slicer *slicer, uint32_t index))
{
	uint32_t index = intern_fixed(&map->keys, &from, sizeof(from));

	if (index == map->values.len)
		vec_push(&map->values, copy(slicer, from));
	return map->values.at[index];
}

/* Copies the slice's samples from @first to @end. They gain the labels in @slicer->overrides. */
static void copy_samples(struct slicer *slicer, size_t first, size_t end)
{
	struct compact_profile *to = &slicer->to->compact;
	size_t column = slicer->slice->column;

	slicer->added.len = 0;
	vec_for_each(pair, &slicer->overrides) {
		struct compact_label label = { .key = add_text(slicer, pair->name) };

		label.str = add_text(slicer, pair->value);
		vec_push(&slicer->added, compact_add_label(to, label));
	}
	for (size_t i = first; i < end; i++) {
		struct compact_sample sample = slicer->from->samples.at[i];
		const int64_t *values = compact_values(slicer->from, i);

		if (column) {
			slicer->values.at[column - 1] = values[column - 1];
			values = slicer->values.at;
		}
		sample.stack = copy_once(slicer, &slicer->stacks, sample.stack, copy_stack);
		sample.labels = copy_once(slicer, &slicer->label_lists, sample.labels, copy_labels);
		sample.times = slicer->server ? 0
					      : copy_once(slicer, &slicer->time_lists, sample.times,
							  copy_times);
		compact_add_sample(to, sample, values);
	}
	compact_stop_merging(to);
	vec_push(&slicer->to->series_ends, to->samples.len);
}

static void begin(struct slicer *slicer, const struct slice *slice, const pair_list *overrides,
		  const struct sink_config *server)
{
	const Pprof__Profile *from = slice->batch->tables;
	Pprof__Profile *to;

	*slicer = (struct slicer){ slice, slice->batch->profile, server,
				   .to = xzalloc(sizeof(*slicer->to)) };
	compact_init(&slicer->to->compact);
	add_string(slicer, "");
	to = &slicer->to->compact.tables;
	to->n_sample_type = from->n_sample_type;
	to->sample_type = arena_alloc(&slicer->to->arena, from->n_sample_type * sizeof(void *));
	for (size_t i = 0; i < from->n_sample_type; i++) {
		to->sample_type[i] = copy_type(slicer, from->sample_type[i]);
		vec_push(&slicer->values, 0);
	}
	to->period_type = from->period_type ? copy_type(slicer, from->period_type) : NULL;
	PPROF_SET(to, default_sample_type, copy_string(slicer, from->default_sample_type));
	PPROF_SET(to, period, from->period);
	PPROF_SET(to, time_nanos, slice_time(slice, overrides, server));
	PPROF_SET(to, duration_nanos, from->duration_nanos);
}

static struct slice_profile *finish(struct slicer *slicer)
{
	struct slice_profile *profile = slicer->to;
	Pprof__Profile *tables = &profile->compact.tables;
	struct interner *interners[] = { &slicer->strings,	  &slicer->mappings,
					 &slicer->functions,	  &slicer->locations,
					 &slicer->stacks.keys,	  &slicer->label_lists.keys,
					 &slicer->time_lists.keys };

	PPROF_LEND(tables, string_table, profile->strings);
	PPROF_LEND(tables, comment, profile->comments);
	PPROF_LEND(tables, mapping, profile->mappings);
	PPROF_LEND(tables, function, profile->functions);
	PPROF_LEND(tables, location, profile->locations);
	for (size_t i = 0; i < ARRAY_SIZE(interners); i++)
		interner_free(interners[i]);
	vec_free(&slicer->stacks.values);
	vec_free(&slicer->label_lists.values);
	vec_free(&slicer->time_lists.values);
	vec_free(&slicer->added);
	vec_free(&slicer->overrides);
	vec_free(&slicer->list);
	vec_free(&slicer->values);
	return profile;
}

struct slice_profile *slice_copy(const struct slice *slice, const pair_list *labels,
				 const char *comment)
{
	const Pprof__Profile *from = slice->batch->tables;
	bool is_whole = !slice->first && slice->end == slice->batch->sample_count;
	struct slicer slicer;

	begin(&slicer, slice, labels, NULL);
	for (size_t i = 0; i < from->n_comment; i++)
		vec_push(&slicer.to->comments, copy_string(&slicer, from->comment[i]));
	if (comment)
		vec_push(&slicer.to->comments, add_text(&slicer, comment));
	/* In their order, which keeps the main executable first. */
	for (size_t id = 1; is_whole && id <= from->n_mapping; id++)
		copy_mapping(&slicer, id);
	pairs_merge(&slicer.overrides, labels);
	copy_samples(&slicer, slice->first, slice->end);
	return finish(&slicer);
}

struct slice_profile *slice_for_server(const struct slice *slice, const struct sink_config *sink,
				       const pair_list *elsewhere)
{
	struct slicer slicer;

	begin(&slicer, slice, &sink->labels, sink);
	for (size_t first = slice->first, end; first < slice->end; first = end) {
		end = MIN(batch_series(slice->batch, first)->end, slice->end);
		if (elsewhere) {
			vec_free(&slicer.overrides);
			slicer.overrides = slice_labels(slice, first, sink);
			vec_for_each(label, elsewhere)
				pairs_set(&slicer.overrides, label->name, NULL);
		}
		copy_samples(&slicer, first, end);
	}
	return finish(&slicer);
}

void slice_profile_free(struct slice_profile *profile)
{
	compact_uninit(&profile->compact);
	vec_free(&profile->series_ends);
	vec_free(&profile->strings);
	vec_free(&profile->comments);
	vec_free(&profile->mappings);
	vec_free(&profile->functions);
	vec_free(&profile->locations);
	arena_free(&profile->arena);
	free(profile);
}
