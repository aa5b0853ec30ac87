// SPDX-License-Identifier: Apache-2.0
#include "pprof/profile.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistr.h>

#include "base/arena.h"
#include "base/table.h"
#include "base/text.h"
#include "base/vec.h"
#include "pprof/pprof.h"
#include "pprof/expansion.h"

struct profile {
	struct compact_profile compact;
	Pprof__ValueType period_type;
	struct arena arena; /* holds the entries of the tables */
	VEC(char *) strings;
	VEC(int64_t) comments;
	VEC(Pprof__ValueType *) types;
	VEC(Pprof__Mapping *) mappings;
	VEC(Pprof__Function *) functions;
	VEC(Pprof__Location *) locations;
	VEC(Pprof__Line **) line_lists; /* equal lists are shared */
	struct table string_index;
	struct interner comment_index, mapping_index, function_index, location_index, lines_index;
	VEC(int64_t) lines_key;
	VEC(uint32_t) list; /* the stack or the labels being added */
	struct expansion expansion;
};

struct string {
	int64_t index;
	char text[];
};

static int64_t add_valid_string(struct profile *profile, const char *text, size_t size)
{
	struct string *string = table_get(&profile->string_index, text, size);

	if (!string) {
		string = arena_alloc(&profile->arena, sizeof(*string) + size);
		string->index = (int64_t)profile->strings.len;
		table_put(&profile->string_index, memcpy(string->text, text, size), size, string);
		vec_push(&profile->strings, string->text);
	}
	return string->index;
}

static int64_t add_string(struct profile *profile, const char *bytes)
{
	const struct string *known;
	int64_t index;
	size_t size;
	char *text;

	if (!bytes || !*bytes)
		return 0;
	size = strlen(bytes) + 1;
	known = table_get(&profile->string_index, bytes, size);
	if (known)
		return known->index;
	if (!u8_check((const uint8_t *)bytes, size))
		return add_valid_string(profile, bytes, size);
	text = xreallocarray(NULL, size, TEXT_REPLACEMENT_SIZE);
	text_valid(text, size * TEXT_REPLACEMENT_SIZE, bytes);
	index = add_valid_string(profile, text, strlen(text) + 1);
	free(text);
	return index;
}

struct profile *profile_new(void)
{
	struct profile *profile = xzalloc(sizeof(*profile));

	compact_init(&profile->compact);
	add_valid_string(profile, "", 1);
	return profile;
}

struct profile *profile_new_of(enum profile_type type, int64_t period)
{
	const struct type_info *info = &profile_types[type];
	struct profile *profile = profile_new();

	for (size_t i = 0; i < info->column_count; i++)
		profile_add_type(profile, info->columns[i].name, info->columns[i].unit);
	profile_set_period(profile, info->period.name, info->period.unit,
			   type == TYPE_CPU ? period : 1);
	return profile;
}

/* A user may give CPU samples any series name, so the sample types must match too. */
static enum profile_type type_by_label(const Pprof__Profile *tables, int64_t key, int64_t text)
{
	const char *series = tables->string_table[text];
	enum profile_type type;

	if (strcmp(tables->string_table[key], PROFILE_LABEL_TYPE) != 0 || !tables->n_sample_type)
		return TYPE_COUNT;
	type = strcmp(tables->string_table[tables->sample_type[0]->type], TYPE_EVENTS_COLUMN)
		       ? type_named(series, strlen(series))
		       : type_of_event(series, strlen(series));
	/* These two share their series. */
	if (type == TYPE_HEAP && profile_has_columns(tables, TYPE_ALLOC))
		return TYPE_ALLOC;
	return type != TYPE_COUNT && profile_has_columns(tables, type) ? type : TYPE_COUNT;
}

enum profile_type profile_type_of(const Pprof__Profile *message)
{
	for (size_t i = 0; message->n_sample && i < message->sample[0]->n_label; i++) {
		const Pprof__Label *label = message->sample[0]->label[i];
		enum profile_type type = type_by_label(message, label->key, label->str);

		if (type != TYPE_COUNT)
			return type;
	}
	return TYPE_CPU;
}

enum profile_type profile_type(struct profile *profile)
{
	const struct compact_profile *compact = profile_compact(profile);
	struct index_list labels = compact_list(
		&compact->label_lists, compact->samples.len ? compact->samples.at->labels : 0);

	for (size_t i = 0; i < labels.len; i++) {
		const struct compact_label *label = compact_label(compact, labels.at[i]);
		enum profile_type type = type_by_label(&compact->tables, label->key, label->str);

		if (type != TYPE_COUNT)
			return type;
	}
	return TYPE_CPU;
}

bool profile_has_columns(const Pprof__Profile *message, enum profile_type type)
{
	const struct type_info *info = &profile_types[type];
	bool same = message->n_sample_type == info->column_count;

	for (size_t i = 0; same && i < info->column_count; i++) {
		const Pprof__ValueType *theirs = message->sample_type[i];

		same = !strcmp(message->string_table[theirs->type], info->columns[i].name) &&
		       !strcmp(message->string_table[theirs->unit], info->columns[i].unit);
	}
	/* Events have their columns in common, and differ in the name of their period. */
	return same && (type < TYPE_FIRST_EVENT ||
			(message->period_type &&
			 !strcmp(message->string_table[message->period_type->type], info->name)));
}

bool profile_is_gauge(const Pprof__Profile *message, size_t column)
{
	return column < TYPE_COLUMNS_MAX &&
	       profile_types[profile_type_of(message)].columns[column].is_gauge;
}

void profile_seal(struct profile *profile)
{
	table_free(&profile->string_index);
	interner_free(&profile->comment_index);
	interner_free(&profile->mapping_index);
	interner_free(&profile->function_index);
	interner_free(&profile->location_index);
	interner_free(&profile->lines_index);
	vec_free(&profile->line_lists);
	vec_free(&profile->lines_key);
	vec_free(&profile->list);
	expansion_free(&profile->expansion);
	profile->compact.tables.sample = NULL;
	profile->compact.tables.n_sample = 0;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	profile_seal(profile);
	vec_free(&profile->strings);
	vec_free(&profile->comments);
	vec_free(&profile->types);
	vec_free(&profile->mappings);
	vec_free(&profile->functions);
	vec_free(&profile->locations);
	compact_uninit(&profile->compact);
	arena_free(&profile->arena);
	free(profile);
}

static Pprof__ValueType *fill_type(struct profile *profile, Pprof__ValueType *entry,
				   const char *type, const char *unit)
{
	pprof__value_type__init(entry);
	PPROF_SET(entry, type, add_string(profile, type));
	PPROF_SET(entry, unit, add_string(profile, unit));
	return entry;
}

void profile_add_type(struct profile *profile, const char *type, const char *unit)
{
	Pprof__ValueType *entry = arena_alloc(&profile->arena, sizeof(*entry));

	vec_push(&profile->types, fill_type(profile, entry, type, unit));
	profile->compact.tables.n_sample_type = profile->types.len;
}

void profile_set_default_type(struct profile *profile, const char *type)
{
	PPROF_SET(&profile->compact.tables, default_sample_type, add_string(profile, type));
}

void profile_set_period(struct profile *profile, const char *type, const char *unit, int64_t period)
{
	profile->compact.tables.period_type = fill_type(profile, &profile->period_type, type, unit);
	PPROF_SET(&profile->compact.tables, period, period);
}

void profile_set_time(struct profile *profile, int64_t start_ns, int64_t duration_ns)
{
	PPROF_SET(&profile->compact.tables, time_nanos, start_ns);
	PPROF_SET(&profile->compact.tables, duration_nanos, duration_ns);
}

void profile_add_comment(struct profile *profile, const char *comment)
{
	int64_t text = add_string(profile, comment);

	if (intern_fixed(&profile->comment_index, &text, sizeof(text)) == profile->comments.len)
		vec_push(&profile->comments, text);
}

void profile_add_commentf(struct profile *profile, const char *format, ...)
{
	char comment[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(comment, sizeof(comment), format, args);
	va_end(args);
	profile_add_comment(profile, comment);
}

uint64_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
	int64_t file = add_string(profile, mapping->file);
	int64_t build_id = add_string(profile, mapping->build_id);
	uint64_t key[] = { file, build_id, mapping->start, mapping->limit, mapping->file_offset };
	uint64_t id = intern_fixed(&profile->mapping_index, key, sizeof(key)) + 1;

	if (id > profile->mappings.len) {
		Pprof__Mapping *entry = arena_alloc(&profile->arena, sizeof(*entry));

		pprof__mapping__init(entry);
		vec_push(&profile->mappings, entry);
		PPROF_SET(entry, id, profile->mappings.len);
		PPROF_SET(entry, filename, file);
		PPROF_SET(entry, build_id, build_id);
		PPROF_SET(entry, memory_start, mapping->start);
		PPROF_SET(entry, memory_limit, mapping->limit);
		PPROF_SET(entry, file_offset, mapping->file_offset);
		PPROF_SET(entry, has_functions, true);
	}
	if (mapping->has_lines)
		profile_mark_lines(profile, id);
	return id;
}

void profile_mark_lines(struct profile *profile, uint64_t mapping_id)
{
	Pprof__Mapping *entry = profile->mappings.at[mapping_id - 1];

	PPROF_SET(entry, has_filenames, true);
	PPROF_SET(entry, has_line_numbers, true);
	PPROF_SET(entry, has_inline_frames, true);
}

uint64_t profile_add_function(struct profile *profile, const struct profile_line *line)
{
	int64_t name = add_string(profile, line->name);
	int64_t system_name = add_string(profile, line->system_name);
	int64_t file = add_string(profile, line->file);
	int64_t key[] = { name, system_name, file, line->start_line };
	uint64_t id = intern_fixed(&profile->function_index, key, sizeof(key)) + 1;

	if (id > profile->functions.len) {
		Pprof__Function *entry = arena_alloc(&profile->arena, sizeof(*entry));

		pprof__function__init(entry);
		vec_push(&profile->functions, entry);
		PPROF_SET(entry, id, profile->functions.len);
		PPROF_SET(entry, name, name);
		PPROF_SET(entry, system_name, system_name);
		PPROF_SET(entry, filename, file);
		PPROF_SET(entry, start_line, line->start_line);
	}
	return id;
}

static void name_address(const struct profile *profile, uint64_t mapping_id, uint64_t address,
			 char *name, size_t size)
{
	const Pprof__Mapping *mapping = mapping_id ? profile->mappings.at[mapping_id - 1] : NULL;

	if (mapping && mapping->filename)
		snprintf(name, size, "%.*s+0x%" PRIx64, NAME_MAX,
			 basename(profile->strings.at[mapping->filename]),
			 address - mapping->memory_start + mapping->file_offset);
	else
		snprintf(name, size, "0x%" PRIx64, address);
}

/* Returns the index of the list. */
static uint32_t add_lines(struct profile *profile, const struct profile_line *lines, size_t count)
{
	Pprof__Line **list;
	uint32_t index;

	profile->lines_key.len = 0;
	for (size_t i = 0; i < count; i++) {
		vec_push(&profile->lines_key,
			 (int64_t)(lines[i].function_id
					   ?: profile_add_function(profile, &lines[i])));
		vec_push(&profile->lines_key, lines[i].line);
	}
	index = intern(&profile->lines_index, profile->lines_key.at, 2 * count * sizeof(int64_t));
	if (index < profile->line_lists.len)
		return index;
	list = arena_alloc(&profile->arena, count * sizeof(void *));
	for (size_t i = 0; i < count; i++) {
		list[i] = arena_alloc(&profile->arena, sizeof(Pprof__Line));
		pprof__line__init(list[i]);
		PPROF_SET(list[i], function_id, (uint64_t)profile->lines_key.at[2 * i]);
		PPROF_SET(list[i], line, lines[i].line);
	}
	vec_push(&profile->line_lists, list);
	return index;
}

uint64_t profile_add_location(struct profile *profile, uint64_t mapping_id, uint64_t address,
			      const struct profile_line *lines, size_t line_count)
{
	char name[NAME_MAX + sizeof("+0x0123456789abcdef")];
	struct profile_line unnamed = { .name = name };
	uint64_t id;
	uint32_t list;

	if (!line_count) {
		name_address(profile, mapping_id, address, name, sizeof(name));
		lines = &unnamed;
		line_count = 1;
	}
	list = add_lines(profile, lines, line_count);
	id = intern_fixed(&profile->location_index,
			  (uint64_t[]){ mapping_id << 32 | list, address }, 2 * sizeof(uint64_t)) +
	     1;
	if (id > profile->locations.len) {
		Pprof__Location *entry = arena_alloc(&profile->arena, sizeof(*entry));

		pprof__location__init(entry);
		vec_push(&profile->locations, entry);
		PPROF_SET(entry, id, profile->locations.len);
		PPROF_SET(entry, mapping_id, mapping_id);
		PPROF_SET(entry, address, address);
		entry->n_line = line_count;
		entry->line = profile->line_lists.at[list];
	}
	return id;
}

struct profile_labels profile_add_labels(struct profile *profile,
					 const struct profile_label *labels, size_t count)
{
	profile->list.len = 0;
	for (const struct profile_label *label = labels; count--; label++) {
		struct compact_label ours = { .key = add_string(profile, label->key) };

		ours.str = add_string(profile, label->text);
		ours.num = label->text ? 0 : label->number;
		ours.num_unit = label->text ? 0 : add_string(profile, label->unit);
		vec_push(&profile->list, compact_add_label(&profile->compact, ours));
	}
	return (struct profile_labels){ compact_add_list(&profile->compact.label_lists,
							 profile->list.at, profile->list.len) };
}

uint32_t profile_add_stack(struct profile *profile, const uint64_t *location_ids, size_t depth)
{
	profile->list.len = 0;
	vec_reserve(&profile->list, depth);
	for (size_t i = 0; i < depth; i++)
		profile->list.at[i] = (uint32_t)location_ids[i];
	return compact_add_list(&profile->compact.stacks, profile->list.at, depth);
}

void profile_add_sample(struct profile *profile, const uint64_t *location_ids, size_t depth,
			const int64_t *values, struct profile_labels labels)
{
	uint32_t stack = profile_add_stack(profile, location_ids, depth);

	compact_add_sample(&profile->compact, (struct compact_sample){ stack, labels.index, 0 },
			   values);
}

struct compact_profile *profile_compact(struct profile *profile)
{
	Pprof__Profile *tables = &profile->compact.tables;

	PPROF_LEND(tables, string_table, profile->strings);
	PPROF_LEND(tables, comment, profile->comments);
	PPROF_LEND(tables, sample_type, profile->types);
	PPROF_LEND(tables, mapping, profile->mappings);
	PPROF_LEND(tables, function, profile->functions);
	PPROF_LEND(tables, location, profile->locations);
	return &profile->compact;
}

const Pprof__Profile *profile_tables(struct profile *profile)
{
	return &profile_compact(profile)->tables;
}

const Pprof__Profile *profile_message(struct profile *profile)
{
	expansion_update(&profile->expansion, profile_compact(profile));
	return &profile->compact.tables;
}
