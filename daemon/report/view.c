// SPDX-License-Identifier: Apache-2.0
#include "report/view.h"

#include <inttypes.h>

#include "base/text.h"
#include "report/coverage.h"

#define TEXT_MAX 4096

/* The key of a frame. Texts are interned, so their addresses can be compared. */
struct frame_key {
	const char *name, *file;
	const char *script; /* the source of interpreted or JIT code, which has no file */
	uint64_t kind;
};

struct frame_entry {
	struct frame_key key;
	uint32_t index;
};

void view_init(struct view *view, const Pprof__Profile *message, size_t type,
	       const struct view_options *options)
{
	*view = (struct view){ .message = message, .options = options, .type = type };
	view->texts = arena_alloc(&view->arena, message->n_string_table * sizeof(char *));
	view->calls = arena_alloc(&view->arena, message->n_location * sizeof(struct view_call *));
	view->has_services = coverage_has_services(message);
	view->type_name = view_text(view, message->sample_type[type]->type);
	view->unit = view_text(view, message->sample_type[type]->unit);
	for (size_t i = 0; i < message->n_string_table && !view->differential; i++)
		view->differential = !strcmp(message->string_table[i], PROFILE_LABEL_BASE);
	/* A base of which no sample passed the filters leaves only its comment. */
	for (size_t i = 0; i < message->n_comment && !view->differential; i++)
		view->differential =
			starts_with(message->string_table[message->comment[i]], COVERAGE_COMPARED);
}

void view_uninit(struct view *view)
{
	vec_free(&view->frames);
	vec_free(&view->stack);
	table_free(&view->frame_index);
	table_free(&view->text_index);
	arena_free(&view->arena);
}

static const char *intern_text(struct view *view, const char *raw)
{
	char text[TEXT_MAX], *known;
	size_t size;

	text_printable(text, sizeof(text), raw);
	size = strlen(text) + 1;
	known = table_get(&view->text_index, text, size);
	if (!known) {
		known = arena_copy(&view->arena, text, size);
		table_put(&view->text_index, known, size, known);
	}
	return known;
}

const char *view_text(struct view *view, int64_t index)
{
	if (!view->texts[index])
		view->texts[index] = intern_text(view, view->message->string_table[index]);
	return view->texts[index];
}

/* @file and @source are string indexes. */
static uint32_t add_frame(struct view *view, enum frame_kind kind, const char *name, int64_t file,
			  int64_t source)
{
	struct frame_key key = { name, view_text(view, file), NULL, kind };
	struct frame_entry *entry;

	if (role_is_language(key.file))
		key.script = view_text(view, source);
	entry = table_get(&view->frame_index, &key, sizeof(key));
	if (!entry) {
		entry = arena_alloc(&view->arena, sizeof(*entry));
		*entry = (struct frame_entry){ key, (uint32_t)view->frames.len };
		table_put(&view->frame_index, &entry->key, sizeof(key), entry);
		vec_push(&view->frames, { name, key.file, "", kind, ROLE_UNSET });
	}
	if (!*view->frames.at[entry->index].source)
		view->frames.at[entry->index].source = view_text(view, source);
	return entry->index;
}

static uint32_t unknown_frame(struct view *view)
{
	return add_frame(view, FRAME_MARKER, intern_text(view, PROFILE_FRAME_UNKNOWN), 0, 0);
}

static bool is_kernel(struct view *view, int64_t file)
{
	return starts_with(view_text(view, file), PROFILE_KERNEL_FILE);
}

static uint32_t function_frame(struct view *view, const Pprof__Function *function, int64_t file)
{
	const char *name = view_text(view, function->name);
	enum frame_kind kind = FRAME_USER;

	if (!*name)
		return unknown_frame(view);
	if (is_kernel(view, file))
		kind = FRAME_KERNEL;
	else if (!file && *name == '[' && ends_with(name, "]"))
		kind = FRAME_MARKER;
	return add_frame(view, kind, name, file, function->filename);
}

static int64_t file_of(const struct view *view, const Pprof__Location *location)
{
	uint64_t id = location->mapping_id;

	return id ? view->message->mapping[id - 1]->filename : 0;
}

static const struct view_call *expand(struct view *view, const Pprof__Location *location)
{
	struct view_call **calls = &view->calls[location->id - 1];

	if (*calls)
		return *calls;
	*calls = arena_alloc(&view->arena, location->n_line * sizeof(**calls));
	for (size_t i = 0; i < location->n_line; i++) {
		const Pprof__Line *line = location->line[location->n_line - 1 - i];

		(*calls)[i].frame =
			function_frame(view, view->message->function[line->function_id - 1],
				       file_of(view, location));
		(*calls)[i].line = line->line > 0 && line->line <= UINT32_MAX ? line->line : 0;
		(*calls)[i].inlined = i > 0;
	}
	return *calls;
}

static const Pprof__Location *location_at(const struct view *view, const Pprof__Sample *sample,
					  size_t from_root)
{
	uint64_t id = sample->location_id[sample->n_location_id - 1 - from_root];

	return view->message->location[id - 1];
}

const char *view_label(struct view *view, const Pprof__Sample *sample, const char *key)
{
	char number[sizeof("-9223372036854775808")];

	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];

		if (strcmp(view->message->string_table[label->key], key) != 0)
			continue;
		if (label->str)
			return view_text(view, label->str);
		snprintf(number, sizeof(number), "%" PRId64, label->num);
		return intern_text(view, number);
	}
	return NULL;
}

int64_t view_base_value(struct view *view, const Pprof__Sample *sample, size_t type)
{
	return sample->value[type] < 0 && view_label(view, sample, PROFILE_LABEL_BASE)
		       ? -sample->value[type]
		       : 0;
}

/* A kernel thread has no process label. Its name is the root frame, which has no file. */
static const char *find_kernel_thread(struct view *view, const Pprof__Sample *sample)
{
	const Pprof__Location *root;
	const char *name;

	if (sample->n_location_id < 2 ||
	    !is_kernel(view, file_of(view, location_at(view, sample, 1))))
		return NULL;
	root = location_at(view, sample, 0);
	name = view_text(view, view->message->function[root->line[0]->function_id - 1]->name);
	if (root->mapping_id || root->n_line > 1 || !*name ||
	    !strcmp(name, PROFILE_FRAME_TRUNCATED))
		return NULL;
	return name;
}

static void push_process(struct view *view, const char *name)
{
	if (name)
		vec_push(&view->stack,
			 (struct view_call){ .frame = add_frame(view, FRAME_PROCESS, name, 0, 0) });
}

static void push_label(struct view *view, const Pprof__Sample *sample, const char *key)
{
	char text[TEXT_MAX];

	snprintf(text, sizeof(text), "%s=%s", key, view_label(view, sample, key) ?: "");
	push_process(view, intern_text(view, text));
}

/* A managed heap's stacks have a root of their own, which parts them from malloc's. */
static void push_heap(struct view *view, const char *heap)
{
	char text[TEXT_MAX];

	if (!heap || !strcmp(heap, PROFILE_NATIVE_HEAP))
		return;
	snprintf(text, sizeof(text), "[%.64s heap]", heap);
	vec_push(&view->stack,
		 (struct view_call){
			 .frame = add_frame(view, FRAME_MARKER, intern_text(view, text), 0, 0) });
}

void view_load_stack(struct view *view, const Pprof__Sample *sample)
{
	const char *process = view_label(view, sample, PROFILE_LABEL_PROCESS);
	const char *kernel_thread = process ? NULL : find_kernel_thread(view, sample);

	view->stack.len = 0;
	view->kernel_thread = kernel_thread;
	vec_for_each(key, &view->options->by)
		push_label(view, sample, *key);
	if (view->has_services && !view->options->by.len)
		push_process(view, view_label(view, sample, PROFILE_LABEL_SERVICE));
	push_process(view, process ? process : kernel_thread);
	if (view->options->threads && !kernel_thread)
		push_process(view, view_label(view, sample, PROFILE_LABEL_THREAD));
	push_heap(view, view_label(view, sample, PROFILE_LABEL_HEAP));
	for (size_t i = kernel_thread ? 1 : 0; i < sample->n_location_id; i++) {
		const Pprof__Location *location = location_at(view, sample, i);

		vec_append(&view->stack, expand(view, location), location->n_line);
	}
	if (!sample->n_location_id)
		vec_push(&view->stack, (struct view_call){ .frame = unknown_frame(view) });
}
