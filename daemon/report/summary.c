// SPDX-License-Identifier: Apache-2.0
#include "report/summary_files.h"

#include <inttypes.h>

#include "pprof/pprof.h"
#include "report/parallel.h"

/* Raise the number whenever an entry's layout or meaning changes. */
#define CACHE_VERSION "pyroprof summary 2, " PYROPROF_VERSION
#define READS_PER_THREAD 4 /* in a batch */
#define SHARD_NS (3600 * NS_PER_SEC)
#define PROGRESS_NS (200 * NS_PER_MS)

static void add_to_title(struct summary *summary, const char *text)
{
	vec_append(&summary->title, text ?: "", strlen(text ?: "") + 1);
}

static void add_filter_to_title(struct summary *summary, const struct filter *filter)
{
	vec_for_each(label, &filter->labels) {
		add_to_title(summary, label->negated ? "unless" : "if");
		add_to_title(summary, label->key);
		add_to_title(summary, label->pattern ? "~" : "=");
		add_to_title(summary, label->value);
	}
	vec_for_each(text, &filter->searches)
		add_to_title(summary, *text);
}

struct summary *summary_new(const struct summary_options *options)
{
	static const char *by_service[] = { PROFILE_LABEL_SERVICE };
	struct summary *summary = xzalloc(sizeof(*summary));

	summary->options = *options;
	if (!options->by.len)
		summary->options.by = (text_list){ by_service, 1, 1 };
	summary->state.keys = summary->options.by.len;
	add_to_title(summary, CACHE_VERSION);
	add_to_title(summary, options->sample_type);
	vec_for_each(key, &summary->options.by) {
		add_to_title(summary, "by");
		add_to_title(summary, *key);
	}
	if (options->filter)
		add_filter_to_title(summary, options->filter);
	summary->options_size = summary->title.len;
	return summary;
}

static void free_file(struct summary_file *file)
{
	free(file->entry);
	free(file->path);
	free(file);
}

void summary_free(struct summary *summary)
{
	struct summary_file *file;

	if (!summary)
		return;
	summary_cache_close(&summary->cache);
	table_for_each(file, &summary->files)
		free_file(file);
	table_free(&summary->files);
	vec_free(&summary->queue);
	interner_free(&summary->group_index);
	vec_free(&summary->groups);
	arena_free(&summary->arena);
	vec_free(&summary->entries);
	vec_free(&summary->title);
	free(summary->directory);
	free(summary->real_directory);
	free(summary);
}

const struct summary_state *summary_state(const struct summary *summary)
{
	return &summary->state;
}

const char *summary_key(const struct summary *summary, size_t key)
{
	return summary->options.by.at[key];
}

static const char *skip_texts(const char *text, size_t count)
{
	while (count--)
		text += strlen(text) + 1;
	return text;
}

const char *summary_label(const struct summary *summary, uint32_t group, size_t key)
{
	return skip_texts(summary->groups.at[group], key);
}

bool summary_group_has(const struct summary *summary, uint32_t group, const Pprof__Profile *message,
		       const Pprof__Sample *sample)
{
	char number[VALUE_TEXT_SIZE];

	for (size_t key = 0; key < summary->state.keys; key++) {
		if (strcmp(sample_label_text(message, sample, summary_key(summary, key), number),
			   summary_label(summary, group, key)) != 0)
			return false;
	}
	return true;
}

static void count_file(struct summary *summary, const struct summary_file *file)
{
	const struct summary_entry *entry = file->entry;
	struct summary_state *state = &summary->state;

	state->files += !file->is_quiet;
	state->files_cached += file->is_cached;
	state->files_undated += !file->is_quiet && !entry->end;
	if (!entry->end)
		return;
	if (!state->time.until)
		state->exact_time = (struct time_range){ entry->start_ns, entry->end_ns };
	state->exact_time.since = MIN(state->exact_time.since, entry->start_ns);
	state->exact_time.until = MAX(state->exact_time.until, entry->end_ns);
	state->time.since = MIN(state->time.since ?: UINT64_MAX, entry->first * NS_PER_SEC);
	state->time.until = MAX(state->time.until, entry->end * NS_PER_SEC);
	state->sample_weight = MAX(state->sample_weight, entry->sample_weight);
	vec_push(&summary->entries, entry);
	summary->is_sorted = false;
}

/* Takes @identity. */
static struct summary_file *find_file(struct summary *summary, char *identity)
{
	size_t size = strlen(identity);
	struct summary_file *file = table_get(&summary->files, identity, size);

	if (!file) {
		file = xzalloc(sizeof(*file) + size + 1);
		memcpy(file->identity, identity, size + 1);
		table_put(&summary->files, file->identity, size, file);
	}
	free(identity);
	return file;
}

/* An interval is the same in the spool and in the archive. Any other file may be rewritten. */
static char *identity_of(const struct input *input, bool is_quiet)
{
	const char *name = basename(input->path);
	int length = (int)(name - input->path);
	struct stat status = { 0 };

	if (!input->may_vanish) {
		stat(input->path, &status);
		return xasprintf("file %" PRIx64 " %" PRIx64 " %s", timespec_ns(status.st_ctim),
				 (uint64_t)status.st_size, input->path);
	}
	for (size_t i = 0; i < 2; i++) {
		const char *part = i ? "/archive/" : "/spool/";
		int size = (int)strlen(part);

		/* The two number their files apart. */
		if (length >= size && !strncmp(name - size, part, size))
			return xasprintf("%d %.*s/%s", is_quiet, length - size, input->path,
					 strchr(name, '-') ?: name);
	}
	return xasprintf("%d %s", is_quiet, input->path);
}

static void list_quiet_time(struct summary *summary, const struct input *input)
{
	struct summary_file *file = find_file(summary, identity_of(input, true));
	uint64_t end_ns = input->start_ns + input->duration_ns;

	file->is_listed = file->is_quiet = true;
	if (file->entry)
		return;
	file->entry = xzalloc(sizeof(*file->entry));
	/* No daemon has such an interval, and a scan would take as long as the name claims. */
	if (!input->start_ns || input->duration_ns > 24 * SHARD_NS || end_ns > INT64_MAX)
		return;
	file->entry->start_ns = input->start_ns;
	file->entry->end_ns = end_ns;
	file->entry->first = input->start_ns / NS_PER_SEC;
	file->entry->end = howmany(end_ns, NS_PER_SEC);
}

static void list_file(struct summary *summary, const struct input *input)
{
	struct summary_file *file = find_file(summary, identity_of(input, false));

	file->is_listed = true;
	if (file->entry || file->has_failed)
		return;
	free(file->path);
	file->path = xasprintf("%s", input->path);
	file->start_ns = input->start_ns;
	file->is_stored = input->may_vanish;
}

/* A shard's files come together: by hour, and then by path. */
static int compare_queued(const void *left, const void *right)
{
	const struct summary_file *a = *(struct summary_file *const *)left;
	const struct summary_file *b = *(struct summary_file *const *)right;

	return compare_u64(a->start_ns / SHARD_NS, b->start_ns / SHARD_NS)
		       ?: strcmp(a->path, b->path);
}

void summary_set_inputs(struct summary *summary, const struct inputs *inputs)
{
	struct summary_state *state = &summary->state;
	struct summary_file *file;

	vec_for_each(input, &inputs->files)
		list_file(summary, input);
	vec_for_each(input, &inputs->cpu_files)
		list_quiet_time(summary, input);
	summary->queue.len = summary->entries.len = 0;
	state->files = state->files_cached = state->files_undated = 0;
	state->time = (struct time_range){ 0 };
	table_for_each(file, &summary->files) {
		if (!file->is_listed) {
			table_remove(&summary->files, file->identity, strlen(file->identity));
			free_file(file);
			continue;
		}
		file->is_listed = false;
		if (file->entry)
			count_file(summary, file);
		else if (file->path)
			vec_push(&summary->queue, file);
	}
	vec_sort(&summary->queue, compare_queued);
	state->files_left = summary->queue.len;
}

static int check_type(struct summary *summary, const struct summary_entry *entry,
		      struct error *error)
{
	const char *name = summary_entry_texts(entry), *unit = skip_texts(name, 1);
	struct summary_state *state = &summary->state;

	if (!state->sample_type) {
		state->sample_type = arena_text(&summary->arena, name);
		state->unit = arena_text(&summary->arena, unit);
		state->is_gauge = entry->is_gauge;
		state->types = entry->types;
	}
	if (!strcmp(name, state->sample_type) && !strcmp(unit, state->unit) &&
	    state->is_gauge == entry->is_gauge)
		return 0;
	return fail(error, "it has %.40s/%.40s, but the other files have %.40s/%.40s (%s)", name,
		    unit, state->sample_type, state->unit, "report each kind by itself");
}

static int keep_entry(struct summary *summary, struct summary_file *file,
		      const struct summary_entry *entry, struct error *error)
{
	const char *texts = summary_entry_texts(entry), *labels = skip_texts(texts, 2);

	if (check_type(summary, entry, error))
		return -1;
	file->entry = xduplicate(entry, texts - (const char *)entry);
	for (size_t i = 0; i < entry->row_count; i++) {
		size_t size = skip_texts(labels, summary->state.keys) - labels;
		uint32_t group = intern(&summary->group_index, labels, size);

		if (group == summary->groups.len)
			vec_push(&summary->groups, arena_copy(&summary->arena, labels, size));
		file->entry->rows[i].group = group;
		labels += size;
	}
	summary->state.groups = summary->groups.len;
	count_file(summary, file);
	return 0;
}

static void select_shard(struct summary *summary, const struct summary_file *file)
{
	char *directory = xasprintf("%.*s.", (int)(basename(file->path) - file->path), file->path);
	uint64_t hour = file->start_ns / SHARD_NS;

	if (!summary->directory || strcmp(directory, summary->directory) != 0) {
		free(summary->real_directory);
		summary->real_directory = realpath(directory, NULL);
	}
	free(summary->directory);
	summary->directory = directory;
	summary->title.len = summary->options_size;
	add_to_title(summary, "in");
	add_to_title(summary, summary->real_directory);
	vec_append(&summary->title, &hour, sizeof(hour));
	summary_cache_select(&summary->cache, &summary->title);
}

/* A file that the cache does not have. */
struct reading {
	const struct summary_options *options;
	struct summary_file *file;
	struct cache_key key;
	byte_vec entry;
	int result;
	bool has_key;
	struct error error;
};

static void make_entry(size_t index, void *readings)
{
	struct reading *reading = (struct reading *)readings + index;
	const struct filter *filter = reading->options->filter;
	const char *path = reading->file->path;
	struct arena arena = { 0 };
	const Pprof__Profile *message = filter && filter->searches.len
						? pprof_read(path, &arena, &reading->error)
						: pprof_read_labels(path, &arena, &reading->error);
	struct error cause;

	reading->result = message ? 0 : -1;
	if (message && summary_entry_make(&reading->entry, message, reading->options, &cause))
		reading->result = fail(&reading->error, "cannot use %s: %s", path, cause.text);
	arena_free(&arena);
}

/* Takes the file off the queue, with @entry or, if that is NULL, with @error already set. */
static int finish_file(struct summary *summary, struct summary_file *file, const void *entry,
		       struct error *error)
{
	const struct input input = { .path = file->path, .may_vanish = file->is_stored };
	struct error cause;

	if (!entry)
		file->has_failed = !input_vanished(&input);
	else if (keep_entry(summary, file, entry, &cause))
		file->has_failed = fail(error, "cannot use %s: %s", file->path, cause.text) != 0;
	free(file->path);
	file->path = NULL;
	return file->has_failed ? -1 : 0;
}

static const void *look_up(struct summary *summary, struct reading *reading)
{
	const void *entry;
	size_t size;

	reading->has_key =
		reading->file->is_stored && cache_key_of(reading->file->path, &reading->key);
	if (!reading->has_key)
		return NULL;
	select_shard(summary, reading->file);
	entry = summary_cache_get(&summary->cache, &reading->key, &size);
	return entry && summary_entry_is_valid(entry, size, summary->state.keys) ? entry : NULL;
}

/* After a failure, the rest go back on the queue, so that each failure is told. */
static int finish_readings(struct summary *summary, struct reading *readings, size_t count,
			   int result, struct error *error)
{
	for (struct reading *reading = readings; reading < readings + count; reading++) {
		if (reading->has_key && !reading->result) {
			select_shard(summary, reading->file);
			summary_cache_put(&summary->cache, &reading->key, &reading->entry);
		}
		if (result) {
			vec_push(&summary->queue, reading->file);
		} else {
			*error = reading->error;
			result = finish_file(summary, reading->file,
					     reading->result ? NULL : reading->entry.at, error);
		}
		vec_free(&reading->entry);
	}
	return result;
}

/* Takes files of one hour from the cache until enough are missing to keep the threads busy. */
static int read_batch(struct summary *summary, struct error *error)
{
	uint64_t hour = summary->queue.at[summary->queue.len - 1]->start_ns / SHARD_NS;
	struct reading readings[READS_PER_THREAD * PARALLEL_MAX];
	size_t count = 0, room = READS_PER_THREAD * parallel_width();
	int result = 0;

	while (summary->queue.len && count < room && !result) {
		struct summary_file *file = summary->queue.at[summary->queue.len - 1];
		const void *entry;

		if (file->start_ns / SHARD_NS != hour)
			break;
		summary->queue.len--;
		readings[count] = (struct reading){ .options = &summary->options, .file = file };
		entry = look_up(summary, &readings[count]);
		file->is_cached = entry;
		if (entry)
			result = finish_file(summary, file, entry, error);
		else
			count++;
	}
	parallel_for(count, make_entry, readings);
	return finish_readings(summary, readings, count, result, error);
}

int summary_read(struct summary *summary, uint64_t budget_ns, struct error *error)
{
	uint64_t start = now_ns();
	int result = 0;

	while (summary->queue.len && !result) {
		result = read_batch(summary, error);
		if (now_ns() - start >= budget_ns)
			break;
	}
	summary->state.files_left = summary->queue.len;
	if (!summary->queue.len)
		summary_cache_close(&summary->cache);
	return result;
}

int summary_read_all(struct summary *summary, struct error *error)
{
	size_t count = summary->queue.len;
	bool has_shown = false;

	while (!summary_read(summary, PROGRESS_NS, error)) {
		size_t done = count - summary->queue.len;

		if (!summary->queue.len) {
			if (has_shown)
				log_progress_end();
			return 0;
		}
		log_progress("reading %zu files: %zu%%", count, done * 100 / count);
		has_shown = true;
	}
	return -1;
}

int summary_add_message(struct summary *summary, const Pprof__Profile *message, struct error *error)
{
	char *identity = xasprintf("message %zu", summary->files.count);
	byte_vec bytes = { 0 };
	struct summary_file *file = find_file(summary, identity);
	int result = summary_entry_make(&bytes, message, &summary->options, error)
			     ?: keep_entry(summary, file, (const void *)bytes.at, error);

	vec_free(&bytes);
	return result;
}
