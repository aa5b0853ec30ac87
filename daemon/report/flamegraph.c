// SPDX-License-Identifier: Apache-2.0
/*
 * The flame graph: one page that holds its style, its script and the call tree. The tree travels
 * as columns of numbers, a parent before its children, so that no depth makes anything recurse.
 * flamegraph/model.js is the reader.
 */
#include <jansson.h>

#include "base/text.h"
#include "report/view.h"

#define NODES_MAX 4000000
#define TITLE_MAX 512

#define EMBED(name, file)                                                               \
	__asm__(".pushsection .rodata\n" #name ":\n"                                    \
		".incbin \"daemon/report/flamegraph/" file "\"\n.byte 0\n.popsection"); \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_html, "page.html");
EMBED(page_css, "page.css");
EMBED(model_js, "model.js");
EMBED(chart_js, "chart.js");
EMBED(page_js, "page.js");

struct node_key {
	uint32_t parent, frame, inlined;
};

struct node {
	struct node_key key;
	uint32_t index;
	int64_t self[]; /* one for each sample type; in a difference, then the base's */
};

struct tree {
	struct arena arena;
	struct table index;
	VEC(struct node *) nodes; /* the root first */
	size_t type_count, sides;
};

static struct node *add_node(struct tree *tree, struct node_key key)
{
	struct node *node = arena_alloc(
		&tree->arena, sizeof(*node) + tree->sides * tree->type_count * sizeof(int64_t));

	node->key = key;
	node->index = (uint32_t)tree->nodes.len;
	vec_push(&tree->nodes, node);
	return node;
}

static bool add_sample(struct tree *tree, struct view *view, const Pprof__Sample *sample)
{
	struct node *node = tree->nodes.at[0];

	view_load_stack(view, sample);
	vec_for_each(call, &view->stack) {
		struct node_key key = { node->index, call->frame, call->inlined };

		node = table_get(&tree->index, &key, sizeof(key));
		if (node)
			continue;
		if (tree->nodes.len > NODES_MAX)
			return false;
		node = add_node(tree, key);
		table_put(&tree->index, &node->key, sizeof(key), node);
	}
	for (size_t i = 0; i < tree->type_count; i++) {
		node->self[i] += view_value(sample, i);
		if (view->differential)
			node->self[tree->type_count + i] += view_base_value(view, sample, i);
	}
	return true;
}

static json_t *add_column(json_t *object, const char *name)
{
	json_t *column = json_array();

	json_object_set_new(object, name, column);
	return column;
}

static json_t *encode_nodes(struct tree *tree)
{
	json_t *nodes = json_object();
	json_t *up = add_column(nodes, "up"), *call = add_column(nodes, "call");

	vec_for_each(node, &tree->nodes) {
		const struct node_key *key = &(*node)->key;

		/* The distance to the parent is mostly 1, which keeps the page small. */
		json_array_append_new(up, json_integer((*node)->index - key->parent));
		json_array_append_new(call, json_integer(key->frame * 2LL + key->inlined));
	}
	return nodes;
}

static json_t *encode_types(struct tree *tree, struct view *view)
{
	json_t *types = json_array();

	for (size_t i = 0; i < tree->type_count; i++) {
		const Pprof__ValueType *type = view->message->sample_type[i];
		json_t *entry = json_pack("{ss ss}", "name", view_text(view, type->type), "unit",
					  view_text(view, type->unit));

		for (size_t side = 0; side < tree->sides; side++) {
			json_t *self = add_column(entry, side ? "base" : "self");

			vec_for_each(node, &tree->nodes)
				json_array_append_new(
					self,
					json_integer((*node)->self[side * tree->type_count + i]));
		}
		json_array_append_new(types, entry);
	}
	return types;
}

/* Many frames share a path, so each is stored once. @known maps a path to its position. */
static json_int_t path_position(json_t *paths, json_t *known, const char *path)
{
	if (!json_object_get(known, path)) {
		json_object_set_new(known, path, json_integer((json_int_t)json_array_size(paths)));
		json_array_append_new(paths, json_string(path));
	}
	return json_integer_value(json_object_get(known, path));
}

static void encode_frames(json_t *data, struct view *view)
{
	static const char *const kinds[] = {
		[FRAME_USER] = "user",
		[FRAME_KERNEL] = "kernel",
		[FRAME_PROCESS] = "process",
		[FRAME_MARKER] = "marker",
	};
	json_t *frames = add_column(data, "frames"), *paths = add_column(data, "paths");
	json_t *known = json_object();

	vec_for_each(frame, &view->frames) {
		json_int_t file = path_position(paths, known, frame->file);
		json_int_t source = path_position(paths, known, frame->source);

		json_array_append_new(
			frames, json_pack("[ssII]", frame->name, kinds[frame->kind], file, source));
	}
	json_decref(known);
}

static json_t *encode(struct tree *tree, struct view *view)
{
	const Pprof__Profile *message = view->message;
	char title[TITLE_MAX];
	json_t *data, *comments;

	text_printable(title, sizeof(title), view->options->title ? view->options->title : "");
	data = json_pack("{ss sI sI si so so}", "title", title, "start",
			 (json_int_t)message->time_nanos, "duration",
			 (json_int_t)message->duration_nanos, "type", (int)view->type, "types",
			 encode_types(tree, view), "nodes", encode_nodes(tree));
	encode_frames(data, view);
	comments = add_column(data, "comments");
	for (size_t i = 0; i < message->n_comment; i++)
		json_array_append_new(comments, json_string(view_text(view, message->comment[i])));
	return data;
}

/* Escapes each '<', which in JSON is always in a string, so that no name can end the <script>. */
static int write_escaped(const char *json, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (json[i] == '<')
			fputs("\\u003c", out);
		else
			putc_unlocked(json[i], out);
	}
	return 0;
}

/* page.html has a slot for each part, in the order in which they are written here. */
static int write_page(FILE *out, const json_t *data)
{
	static const struct {
		const char *slot, *text;
	} parts[] = {
		{ "{{page.css}}", page_css }, { "{{data}}", NULL },
		{ "{{model.js}}", model_js }, { "{{chart.js}}", chart_js },
		{ "{{page.js}}", page_js },
	};
	const char *rest = page_html;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		const char *slot = strstr(rest, parts[i].slot);

		fwrite(rest, 1, slot - rest, out);
		rest = slot + strlen(parts[i].slot);
		if (parts[i].text)
			fputs(parts[i].text, out);
		else if (json_dump_callback(data, write_escaped, out, JSON_COMPACT))
			return -1;
	}
	fputs(rest, out);
	return 0;
}

int flamegraph_write(FILE *out, struct view *view, struct error *error)
{
	struct tree tree = { .type_count = view->message->n_sample_type,
			     .sides = 1 + view->differential };
	json_t *data = NULL;
	int result = 0;

	add_node(&tree, (struct node_key){ 0 });
	for (size_t i = 0; i < view->message->n_sample && !result; i++) {
		if (!add_sample(&tree, view, view->message->sample[i]))
			result = fail(error, "the graph is over the limit of %d boxes (%s)",
				      NODES_MAX, "write .pb.gz, or narrow with --label");
	}
	table_free(&tree.index);
	if (!result)
		data = encode(&tree, view);
	vec_free(&tree.nodes);
	arena_free(&tree.arena);
	if (!result && write_page(out, data))
		result = fail(error, "out of memory");
	json_decref(data);
	return result;
}
