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

#define REPLACEMENT_SIZE 3 /* U+FFFD in UTF-8 */

struct profile {
	Pprof__Profile message;
	Pprof__ValueType period_type;
	struct arena arena, sample_arena; /* these hold all entries and keys */
	byte_vec packed_samples;

	VEC(char *) strings;
	VEC(int64_t) comments;
	VEC(Pprof__ValueType *) types;
	VEC(Pprof__Mapping *) mappings;
	VEC(Pprof__Function *) functions;
	VEC(Pprof__Location *) locations;
	VEC(Pprof__Sample *) samples;

	struct table string_index, comment_index;
	struct table mapping_index, function_index, location_index, sample_index;
	struct table lines_index, labels_index; /* equal lists are shared */
	VEC(uint64_t) key; /* of the location or sample being added */
};

/* Finds or adds the entry for @key. *@stored is the kept copy of a new key, and otherwise NULL. */
static void *intern(struct profile *profile, struct table *index, const void *key, size_t key_size,
		    size_t entry_size, void **stored)
{
	struct arena *arena =
		index == &profile->sample_index ? &profile->sample_arena : &profile->arena;
	void *entry = table_get(index, key, key_size);

	*stored = NULL;
	if (entry)
		return entry;
	entry = arena_alloc(arena, entry_size);
	*stored = arena_copy(arena, key, key_size);
	table_put(index, *stored, key_size, entry);
	return entry;
}

static int64_t add_valid_string(struct profile *profile, const char *text, size_t size)
{
	void *stored;
	int64_t *index =
		intern(profile, &profile->string_index, text, size, sizeof(*index), &stored);

	if (stored) {
		*index = (int64_t)profile->strings.len;
		vec_push(&profile->strings, stored);
	}
	return *index;
}

static int64_t add_string(struct profile *profile, const char *bytes)
{
	const int64_t *known;
	int64_t index;
	size_t size;
	char *text;

	if (!bytes || !*bytes)
		return 0;
	size = strlen(bytes) + 1;
	known = table_get(&profile->string_index, bytes, size);
	if (known)
		return *known;
	if (!u8_check((const uint8_t *)bytes, size))
		return add_valid_string(profile, bytes, size);
	text = xreallocarray(NULL, size, REPLACEMENT_SIZE);
	text_valid(text, size * REPLACEMENT_SIZE, bytes);
	index = add_valid_string(profile, text, strlen(text) + 1);
	free(text);
	return index;
}

struct profile *profile_new(void)
{
	struct profile *profile = xzalloc(sizeof(*profile));

	pprof__profile__init(&profile->message);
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
enum profile_type profile_type_of(const Pprof__Profile *message)
{
	for (size_t i = 0; message->n_sample && i < message->sample[0]->n_label; i++) {
		const Pprof__Label *label = message->sample[0]->label[i];
		const char *series = message->string_table[label->str];
		enum profile_type type = type_named(series, strlen(series));

		if (!strcmp(message->string_table[label->key], PROFILE_LABEL_TYPE) &&
		    type != TYPE_COUNT && profile_has_columns(message, type))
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
	return same;
}

bool profile_is_gauge(const Pprof__Profile *message, size_t column)
{
	return column < TYPE_COLUMNS_MAX &&
	       profile_types[profile_type_of(message)].columns[column].is_gauge;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	vec_free(&profile->strings);
	vec_free(&profile->comments);
	vec_free(&profile->types);
	vec_free(&profile->mappings);
	vec_free(&profile->functions);
	vec_free(&profile->locations);
	vec_free(&profile->samples);
	vec_free(&profile->key);
	table_free(&profile->string_index);
	table_free(&profile->comment_index);
	table_free(&profile->mapping_index);
	table_free(&profile->function_index);
	table_free(&profile->location_index);
	table_free(&profile->sample_index);
	table_free(&profile->lines_index);
	table_free(&profile->labels_index);
	arena_free(&profile->arena);
	arena_free(&profile->sample_arena);
	vec_free(&profile->packed_samples);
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
}

void profile_set_default_type(struct profile *profile, const char *type)
{
	PPROF_SET(&profile->message, default_sample_type, add_string(profile, type));
}

void profile_set_period(struct profile *profile, const char *type, const char *unit, int64_t period)
{
	profile->message.period_type = fill_type(profile, &profile->period_type, type, unit);
	PPROF_SET(&profile->message, period, period);
}

void profile_set_time(struct profile *profile, int64_t start_ns, int64_t duration_ns)
{
	PPROF_SET(&profile->message, time_nanos, start_ns);
	PPROF_SET(&profile->message, duration_nanos, duration_ns);
}

void profile_add_comment(struct profile *profile, const char *comment)
{
	int64_t text = add_string(profile, comment);
	void *stored;

	intern(profile, &profile->comment_index, &text, sizeof(text), 0, &stored);
	if (stored)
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
	void *stored;
	Pprof__Mapping *entry =
		intern(profile, &profile->mapping_index, key, sizeof(key), sizeof(*entry), &stored);

	if (stored) {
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
		profile_mark_lines(profile, entry->id);
	return entry->id;
}

void profile_mark_lines(struct profile *profile, uint64_t mapping_id)
{
	Pprof__Mapping *entry = profile->mappings.at[mapping_id - 1];

	PPROF_SET(entry, has_filenames, true);
	PPROF_SET(entry, has_line_numbers, true);
	PPROF_SET(entry, has_inline_frames, true);
}

static uint64_t add_function(struct profile *profile, const struct profile_line *line)
{
	int64_t name = add_string(profile, line->name);
	int64_t system_name = add_string(profile, line->system_name);
	int64_t file = add_string(profile, line->file);
	int64_t key[] = { name, system_name, file, line->start_line };
	void *stored;
	Pprof__Function *entry = intern(profile, &profile->function_index, key, sizeof(key),
					sizeof(*entry), &stored);

	if (stored) {
		pprof__function__init(entry);
		vec_push(&profile->functions, entry);
		PPROF_SET(entry, id, profile->functions.len);
		PPROF_SET(entry, name, name);
		PPROF_SET(entry, system_name, system_name);
		PPROF_SET(entry, filename, file);
		PPROF_SET(entry, start_line, line->start_line);
	}
	return entry->id;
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

static Pprof__Line **add_lines(struct profile *profile, const struct profile_line *lines,
			       size_t count)
{
	const uint64_t *words;
	Pprof__Line **list;

	profile->key.len = 0;
	for (size_t i = 0; i < count; i++) {
		vec_push(&profile->key, add_function(profile, &lines[i]));
		vec_push(&profile->key, lines[i].line);
	}
	list = intern(profile, &profile->lines_index, profile->key.at,
		      profile->key.len * sizeof(uint64_t), count * sizeof(void *), (void **)&words);
	for (size_t i = 0; words && i < count; i++) {
		list[i] = arena_alloc(&profile->arena, sizeof(Pprof__Line));
		pprof__line__init(list[i]);
		PPROF_SET(list[i], function_id, *words++);
		PPROF_SET(list[i], line, (int64_t)*words++);
	}
	return list;
}

uint64_t profile_add_location(struct profile *profile, uint64_t mapping_id, uint64_t address,
			      const struct profile_line *lines, size_t line_count)
{
	char name[NAME_MAX + sizeof("+0x0123456789abcdef")];
	struct profile_line unnamed = { .name = name };
	Pprof__Location *entry;
	Pprof__Line **list;
	void *stored;

	if (!line_count) {
		name_address(profile, mapping_id, address, name, sizeof(name));
		lines = &unnamed;
		line_count = 1;
	}
	list = add_lines(profile, lines, line_count);
	entry = intern(profile, &profile->location_index,
		       (uint64_t[]){ mapping_id, address, (uintptr_t)list }, 3 * sizeof(uint64_t),
		       sizeof(*entry), &stored);
	if (stored) {
		pprof__location__init(entry);
		vec_push(&profile->locations, entry);
		PPROF_SET(entry, id, profile->locations.len);
		PPROF_SET(entry, mapping_id, mapping_id);
		PPROF_SET(entry, address, address);
		entry->n_line = line_count;
		entry->line = list;
	}
	return entry->id;
}

struct profile_labels profile_add_labels(struct profile *profile,
					 const struct profile_label *labels, size_t count)
{
	const uint64_t *words;
	Pprof__Label **list;

	profile->key.len = 0;
	vec_reserve(&profile->key, 1);
	for (size_t i = 0; i < count; i++) {
		const struct profile_label *label = &labels[i];

		vec_push(&profile->key, add_string(profile, label->key));
		vec_push(&profile->key, add_string(profile, label->text));
		vec_push(&profile->key, label->text ? 0 : label->number);
		vec_push(&profile->key, label->text ? 0 : add_string(profile, label->unit));
	}
	list = intern(profile, &profile->labels_index, profile->key.at,
		      profile->key.len * sizeof(uint64_t), count * sizeof(void *), (void **)&words);
	for (size_t i = 0; words && i < count; i++) {
		list[i] = arena_alloc(&profile->arena, sizeof(Pprof__Label));
		pprof__label__init(list[i]);
		PPROF_SET(list[i], key, (int64_t)*words++);
		PPROF_SET(list[i], str, (int64_t)*words++);
		PPROF_SET(list[i], num, (int64_t)*words++);
		PPROF_SET(list[i], num_unit, (int64_t)*words++);
	}
	return (struct profile_labels){ list, count };
}

void profile_add_sample(struct profile *profile, const uint64_t *location_ids, size_t depth,
			const int64_t *values, struct profile_labels labels)
{
	Pprof__Sample *entry;
	void *stored;

	/* The key starts with the stack, so that the entry needs no copy of its own. */
	profile->key.len = 0;
	vec_append(&profile->key, location_ids, depth);
	vec_push(&profile->key, (uintptr_t)labels.list);
	entry = intern(profile, &profile->sample_index, profile->key.at,
		       profile->key.len * sizeof(uint64_t), sizeof(*entry), &stored);
	if (stored) {
		pprof__sample__init(entry);
		vec_push(&profile->samples, entry);
		entry->n_location_id = depth;
		entry->location_id = stored;
		entry->n_value = profile->types.len;
		entry->value =
			arena_alloc(&profile->sample_arena, entry->n_value * sizeof(int64_t));
		entry->n_label = labels.count;
		entry->label = labels.list;
	}
	for (size_t i = 0; i < entry->n_value; i++)
		entry->value[i] = (int64_t)((uint64_t)entry->value[i] + (uint64_t)values[i]);
}

void profile_pack_samples(struct profile *profile)
{
	Pprof__Profile chunk = PPROF__PROFILE__INIT;

	chunk.sample = profile->samples.at;
	chunk.n_sample = profile->samples.len;
	pprof_encode(&profile->packed_samples, &chunk);
	profile->samples.len = 0;
	table_free(&profile->sample_index);
	arena_free(&profile->sample_arena);
}

const byte_vec *profile_packed_samples(const struct profile *profile)
{
	return &profile->packed_samples;
}

const Pprof__Profile *profile_message(struct profile *profile)
{
	Pprof__Profile *message = &profile->message;

#define LEND(field, vec) (message->field = (vec).at, message->n_##field = (vec).len)
	LEND(string_table, profile->strings);
	LEND(comment, profile->comments);
	LEND(sample_type, profile->types);
	LEND(mapping, profile->mappings);
	LEND(function, profile->functions);
	LEND(location, profile->locations);
	LEND(sample, profile->samples);
#undef LEND
	return message;
}
