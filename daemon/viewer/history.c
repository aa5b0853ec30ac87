// SPDX-License-Identifier: Apache-2.0
#include "viewer/history.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/text.h"
#include "pprof/import.h"
#include "pprof/value.h"
#include "store/store.h"

#define REFRESH_MIN_NS NS_PER_SEC
#define NAME_SIZE 4096
#define OPEN_FILES_MAX 240 /* with more, the page opens at the last RECENT_SECONDS */
#define RECENT_SECONDS 900

struct history_file {
	struct input input; /* with its times, whether its name or its contents gave them */
	const struct history_kind *kind;
};

/* What was read from a file whose name says nothing. */
struct known_file {
	const struct history_kind *kind; /* NULL if it is unreadable */
	uint64_t start_ns, duration_ns;
	char identity[];
};

struct history {
	const text_list *paths;
	pthread_mutex_t mutex; /* guards the rest */
	VEC(struct history_kind *) kinds;
	VEC(struct history_file) files;
	struct arena arena; /* has their paths */
	struct table known;
	uint64_t version, refreshed_at;
};

static struct history_kind *find_kind(struct history *history, const char *name)
{
	vec_for_each(kind, &history->kinds) {
		if (!strcmp((*kind)->name, name))
			return *kind;
	}
	return NULL;
}

/* Takes @empty. */
static struct history_kind *add_kind(struct history *history, const char *name,
				     enum profile_type type, struct profile *empty)
{
	struct history_kind *kind = xzalloc(sizeof(*kind));
	size_t place = bisect(i, history->kinds.len, history->kinds.at[i]->type <= type);
	struct error ignored;

	*kind = (struct history_kind){ xasprintf("%s", name), type, empty, profile_tables(empty),
				       0 };
	kind->default_column = MAX(value_find_type(kind->tables, NULL, &ignored), 0);
	vec_insert(&history->kinds, place, kind);
	return kind;
}

static const struct history_kind *kind_of_type(struct history *history, enum profile_type type)
{
	const char *name = profile_types[type].name;

	return find_kind(history, name) ?: add_kind(history, name, type, profile_new_of(type, 1));
}

static const struct history_kind *kind_of_profile(struct history *history, struct profile *profile)
{
	const Pprof__Profile *tables = profile_tables(profile);
	char list[TYPE_LIST_SIZE], name[TYPE_LIST_SIZE];
	struct history_kind *kind;
	struct import import;

	if (profile_has_columns(tables, profile_type(profile)))
		return kind_of_type(history, profile_type(profile));
	text_printable(name, sizeof(name), value_list_types(tables, list));
	kind = find_kind(history, name);
	if (kind)
		return kind;
	import_init(&import, profile_new(), tables);
	import_header(&import);
	kind = add_kind(history, name, TYPE_COUNT, import.to);
	import_uninit(&import);
	return kind;
}

static int read_file(struct history *history, const char *path, struct known_file *known,
		     struct error *error)
{
	struct merge merge = { .profile = profile_new() };
	int result = merge_file(&merge, &(struct merge_input){ .path = path }, error);

	if (!result) {
		known->kind = kind_of_profile(history, merge.profile);
		known->start_ns = merge.coverage.start_ns;
		known->duration_ns = merge.coverage.end_ns - merge.coverage.start_ns;
	}
	merge_free(&merge);
	return result;
}

/* Each version of a file is read once. @kind is NULL if that failed, now or before. */
static int identify(struct history *history, struct history_file *file, struct error *error)
{
	struct stat status = { 0 };
	struct known_file *known;
	char *identity;
	int result = 0;

	if (!stat(file->input.path, &status) && !S_ISREG(status.st_mode))
		return fail(error, "cannot read %s more than once (save it as a file)",
			    file->input.path);
	identity = xasprintf("%" PRIx64 " %s", timespec_ns(status.st_ctim), file->input.path);
	known = table_get(&history->known, identity, strlen(identity));
	if (!known) {
		known = xzalloc(sizeof(*known) + strlen(identity));
		memcpy(known->identity, identity, strlen(identity));
		table_put(&history->known, known->identity, strlen(identity), known);
		result = read_file(history, file->input.path, known, error);
	}
	free(identity);
	file->kind = known->kind;
	file->input.start_ns = known->start_ns;
	file->input.duration_ns = known->duration_ns;
	return result;
}

static bool is_operand(const struct history *history, const char *path)
{
	vec_for_each(operand, history->paths) {
		if (!strcmp(*operand, path))
			return true;
	}
	return false;
}

/* One bad file in a directory does not hide the others. */
static int add_file(struct history *history, const struct input *input, struct error *error)
{
	struct history_file file = { *input, NULL };
	struct stored stored;

	if (input->may_vanish && store_read_name(basename(input->path), &stored)) {
		file.kind = kind_of_type(history, stored.type);
	} else if (identify(history, &file, error)) {
		if (!history->version && is_operand(history, input->path))
			return -1;
		log_warning("%s", error->text);
	}
	if (file.kind)
		vec_push(&history->files, file);
	return 0;
}

static int list_files(struct history *history, struct error *error)
{
	struct inputs inputs = { 0 };
	int result = 0;

	for (size_t i = 0; i < history->paths->len && !result; i++)
		result = inputs_add(&inputs, history->paths->at[i], error);
	if (!result) {
		history->files.len = 0;
		arena_free(&history->arena);
		history->arena = inputs.arena;
		inputs.arena = (struct arena){ 0 };
	}
	for (size_t i = 0; i < inputs.files.len && !result; i++)
		result = add_file(history, &inputs.files.at[i], error);
	inputs_free(&inputs);
	history->version++;
	history->refreshed_at = now_ns();
	if (!result && !history->files.len)
		return fail(error, "no file is a profile (name pprof files or folded stacks)");
	return result;
}

struct history *history_open(const text_list *paths, struct error *error)
{
	struct history *history = xzalloc(sizeof(*history));

	history->paths = paths;
	pthread_mutex_init(&history->mutex, NULL);
	if (!list_files(history, error))
		return history;
	history_close(history);
	return NULL;
}

void history_close(struct history *history)
{
	if (!history)
		return;
	vec_for_each(kind, &history->kinds) {
		profile_free((*kind)->empty);
		free((*kind)->name);
		free(*kind);
	}
	vec_free(&history->kinds);
	vec_free(&history->files);
	arena_free(&history->arena);
	table_free_values(&history->known);
	free(history);
}

int history_refresh(struct history *history, struct error *error)
{
	int result = 0;

	pthread_mutex_lock(&history->mutex);
	if (now_ns() - history->refreshed_at >= REFRESH_MIN_NS)
		result = list_files(history, error);
	pthread_mutex_unlock(&history->mutex);
	return result;
}

uint64_t history_version(struct history *history)
{
	uint64_t version;

	pthread_mutex_lock(&history->mutex);
	version = history->version;
	pthread_mutex_unlock(&history->mutex);
	return version;
}

const struct history_kind *history_kind(struct history *history, const char *name)
{
	const struct history_kind *kind;

	pthread_mutex_lock(&history->mutex);
	kind = name ? find_kind(history, name) : history->kinds.at[0];
	pthread_mutex_unlock(&history->mutex);
	return kind;
}

size_t history_column(const struct history_kind *kind, const char *name)
{
	const Pprof__Profile *tables = kind->tables;
	char text[NAME_SIZE];

	for (size_t i = 0; name && i < tables->n_sample_type; i++) {
		text_printable(text, sizeof(text),
			       tables->string_table[tables->sample_type[i]->type]);
		if (!strcmp(text, name))
			return i;
	}
	return kind->default_column;
}

/* Every interval has a CPU file, but one of another type only if it had such an event. */
static bool is_quiet_time(const struct history_file *file, const struct history_kind *kind)
{
	return file->input.may_vanish && file->kind->type == TYPE_CPU && kind->type != TYPE_CPU &&
	       kind->type != TYPE_COUNT;
}

static bool has_stored_files(const struct history *history, const struct history_kind *kind)
{
	vec_for_each(file, &history->files) {
		if (file->kind == kind && file->input.may_vanish)
			return true;
	}
	return false;
}

void history_select(struct history *history, const struct history_kind *kind,
		    struct time_range range, bool with_undated, struct inputs *inputs)
{
	bool is_stored;

	pthread_mutex_lock(&history->mutex);
	is_stored = has_stored_files(history, kind);
	vec_for_each(file, &history->files) {
		struct input input = file->input;

		if (file->kind != kind && !(is_stored && is_quiet_time(file, kind)))
			continue;
		/* The times in a file name are rounded, so allow 2 ms more. */
		if (input.start_ns ? !time_range_overlaps(range, input.start_ns,
							  input.duration_ns + 2 * NS_PER_MS)
				   : !with_undated || range.since || range.until)
			continue;
		input.path = arena_text(&inputs->arena, input.path);
		if (file->kind == kind)
			vec_push(&inputs->files, input);
		else
			vec_push(&inputs->cpu_files, input);
	}
	pthread_mutex_unlock(&history->mutex);
}

static json_t *describe_types(const struct history_kind *kind)
{
	const Pprof__Profile *tables = kind->tables;
	json_t *types = json_array();

	for (size_t i = 0; i < tables->n_sample_type; i++) {
		char name[NAME_SIZE];

		text_printable(name, sizeof(name),
			       tables->string_table[tables->sample_type[i]->type]);
		json_array_append_new(
			types, json_pack("{ss sb}", "name", name, "gauge",
					 kind->type != TYPE_COUNT &&
						 profile_types[kind->type].columns[i].is_gauge));
	}
	return types;
}

/* Returns NULL if the kind has no file left. */
static json_t *describe_kind(const struct history *history, const struct history_kind *kind)
{
	bool is_stored = has_stored_files(history, kind);
	struct coverage time = { 0 };
	json_int_t start, end, recent;
	size_t files = 0;

	vec_for_each(file, &history->files) {
		files += file->kind == kind;
		if (file->kind == kind || (is_stored && is_quiet_time(file, kind)))
			coverage_extend(&time, file->input.start_ns,
					file->input.start_ns + file->input.duration_ns);
	}
	start = (json_int_t)(time.start_ns / NS_PER_SEC);
	end = time.end_ns > time.start_ns ? (json_int_t)howmany(time.end_ns, NS_PER_SEC) : 0;
	recent = files > OPEN_FILES_MAX && end ? MAX(end - RECENT_SECONDS, start) : 0;
	return files ? json_pack("{ss so sI sI sI sI}", "name", kind->name, "types",
				 describe_types(kind), "type", (json_int_t)kind->default_column,
				 "start", start, "end", end, "recent", recent)
		     : NULL;
}

json_t *history_describe(struct history *history)
{
	json_t *kinds = json_array();

	pthread_mutex_lock(&history->mutex);
	vec_for_each(kind, &history->kinds)
		json_array_append_new(kinds, describe_kind(history, *kind));
	pthread_mutex_unlock(&history->mutex);
	return kinds;
}
