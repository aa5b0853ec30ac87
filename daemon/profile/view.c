// SPDX-License-Identifier: Apache-2.0
#include "profile/view.h"

#include "base/text.h"

#define TEXT_MAX 4096

/* What makes two frames one. Texts are interned, so their addresses stand for them. */
struct frame_key {
	const char *name, *file;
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
	view->type_name = view_text(view, message->sample_type[type]->type);
	view->unit = view_text(view, message->sample_type[type]->unit);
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
	struct frame_key key = { name, view_text(view, file), kind };
	struct frame_entry *entry = table_get(&view->frame_index, &key, sizeof(key));

	if (!entry) {
		entry = arena_alloc(&view->arena, sizeof(*entry));
		*entry = (struct frame_entry){ key, (uint32_t)view->frames.len };
		table_put(&view->frame_index, &entry->key, sizeof(key), entry);
		vec_push(&view->frames, (struct view_frame){ name, key.file, "", kind });
	}
	if (!*view->frames.at[entry->index].source)
		view->frames.at[entry->index].source = view_text(view, source);
	return entry->index;
}

static uint32_t unknown_frame(struct view *view)
{
	return add_frame(view, FRAME_MARKER, intern_text(view, PROFILE_FRAME_UNKNOWN), 0, 0);
}

static uint32_t function_frame(struct view *view, const Pprof__Function *function, int64_t file)
{
	const char *name = view_text(view, function->name);
	enum frame_kind kind = FRAME_USER;

	if (!*name)
		return unknown_frame(view);
	if (starts_with(view_text(view, file), PROFILE_KERNEL_FILE))
		kind = FRAME_KERNEL;
	else if (!file && *name == '[' && ends_with(name, "]"))
		kind = FRAME_MARKER;
	return add_frame(view, kind, name, file, function->filename);
}

static struct view_call *expand(struct view *view, const Pprof__Location *location)
{
	const Pprof__Profile *message = view->message;
	struct view_call *calls = arena_alloc(&view->arena, location->n_line * sizeof(*calls));
	int64_t file =
		location->mapping_id ? message->mapping[location->mapping_id - 1]->filename : 0;

	for (size_t i = 0; i < location->n_line; i++) {
		uint64_t id = location->line[location->n_line - 1 - i]->function_id;

		calls[i].frame = function_frame(view, message->function[id - 1], file);
		calls[i].inlined = i > 0;
	}
	return calls;
}

static void push_label(struct view *view, const Pprof__Sample *sample, const char *key)
{
	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];

		if (label->str && !strcmp(view->message->string_table[label->key], key)) {
			uint32_t frame =
				add_frame(view, FRAME_PROCESS, view_text(view, label->str), 0, 0);

			vec_push(&view->stack, (struct view_call){ .frame = frame });
			return;
		}
	}
}

void view_load_stack(struct view *view, const Pprof__Sample *sample)
{
	view->stack.len = 0;
	push_label(view, sample, PROFILE_LABEL_PROCESS);
	if (view->options->threads)
		push_label(view, sample, PROFILE_LABEL_THREAD);
	for (size_t i = sample->n_location_id; i--;) {
		size_t index = sample->location_id[i] - 1;
		const Pprof__Location *location = view->message->location[index];

		if (!view->calls[index])
			view->calls[index] = expand(view, location);
		vec_append(&view->stack, view->calls[index], location->n_line);
	}
	if (!sample->n_location_id)
		vec_push(&view->stack, (struct view_call){ .frame = unknown_frame(view) });
}
