// SPDX-License-Identifier: Apache-2.0
/*
 * The page's data. Stacks travel as a tree in columns of numbers, a parent before its children, so
 * that no depth makes anything recurse. The columns are printed, since jansson would take 40 bytes
 * for each number. flamegraph/profile.js is the reader.
 */
#include <inttypes.h>

#include "base/text.h"
#include "pprof/times.h"
#include "report/attribute.h"
#include "report/coverage.h"
#include "report/flamegraph.h"
#include "report/flamegraph_times.h"
#include "report/noise.h"

#define NODES_MAX 4000000
#define TITLE_MAX 512

struct site {
	uint32_t call; /* the frame times two, plus one if it was inlined */
	uint32_t line;
};

struct node {
	uint32_t parent, site;
};

/* Samples that differ only in their addresses or their times are one in the page. */
struct page_sample {
	uint32_t node, owner;
	uint32_t named; /* the distance from the leaf of the frame that a table names */
	uint32_t padding; /* keys are hashed a word at a time */
};

/* Samples of one stack share its array, so each stack is loaded once. */
struct stack_key {
	const uint64_t *ids;
	uint32_t depth, has_process;
	const char *heap; /* the view's text of that label, which adds a frame */
};

struct known_stack {
	uint32_t node, named;
	const char *kernel_thread;
};

struct page_label {
	const char *key, *text; /* the view's, or NULL for a number */
	int64_t number;
};

struct page_data {
	struct view *view;
	struct interner sites, nodes, labels, samples, stack_keys;
	struct interner owners; /* each a kernel thread's name or NULL, and then labels' indexes */
	VEC(struct known_stack) stacks;
	VEC(int64_t) values; /* by sample and sample type; in a difference, then the base's */
	VEC(uintptr_t) owner;
	size_t width; /* of a sample's values */
};

static const struct known_stack *add_stack(struct page_data *data, const Pprof__Sample *sample,
					   bool has_process)
{
	struct stack_key key = { sample->location_id, sample->n_location_id, has_process,
				 view_label(data->view, sample, PROFILE_LABEL_HEAP) };
	uint32_t index = intern_fixed(&data->stack_keys, &key, sizeof(key));
	struct view *view = data->view;
	struct known_stack stack = { 0 };
	size_t named;

	if (index < data->stacks.len)
		return &data->stacks.at[index];
	view_load_stack(view, sample);
	named = attribute_stack(view);
	stack.kernel_thread = view->kernel_thread;
	for (size_t i = 0; i < view->stack.len; i++) {
		struct view_call call = view->stack.at[i];
		struct site site = { call.frame * 2 + call.inlined, call.line };
		struct node node = { .parent = stack.node };

		/* The page makes these from the labels, in the way that its user asks. */
		if (view->frames.at[call.frame].kind == FRAME_PROCESS) {
			named = MAX(named, i + 1);
			continue;
		}
		node.site = intern_fixed(&data->sites, &site, sizeof(site));
		stack.node = intern_fixed(&data->nodes, &node, sizeof(node));
	}
	stack.named = view->stack.len - MIN(named + 1, view->stack.len);
	vec_push(&data->stacks, stack);
	return &data->stacks.at[index];
}

/* Fills @data->owner but for its first item. Returns whether a label names the process. */
static bool load_labels(struct page_data *data, const Pprof__Sample *sample)
{
	struct view *view = data->view;
	bool has_process = false;

	data->owner.len = 0;
	vec_push(&data->owner, 0);
	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *from = sample->label[i];
		struct page_label label = { view_text(view, from->key),
					    from->str ? view_text(view, from->str) : NULL,
					    from->num };

		if (label_is_time(view->message, from) || !strcmp(label.key, PROFILE_LABEL_BASE) ||
		    !strcmp(label.key, PROFILE_LABEL_TYPE))
			continue;
		has_process |= label.text && !strcmp(label.key, PROFILE_LABEL_PROCESS);
		vec_push(&data->owner, intern_fixed(&data->labels, &label, sizeof(label)));
	}
	return has_process;
}

/* Returns the sample's index in the page. */
static uint32_t add_sample(struct page_data *data, const Pprof__Sample *from)
{
	const struct known_stack *stack = add_stack(data, from, load_labels(data, from));
	struct page_sample sample = { .node = stack->node, .named = stack->named };
	size_t columns = data->view->message->n_sample_type;
	uint32_t index;
	int64_t *values;

	data->owner.at[0] = (uintptr_t)stack->kernel_thread;
	sample.owner = intern(&data->owners, data->owner.at, data->owner.len * sizeof(uintptr_t));
	index = intern_fixed(&data->samples, &sample, sizeof(sample));
	while (data->values.len < data->samples.count * data->width)
		vec_push(&data->values, 0);
	values = data->values.at + index * data->width;
	for (size_t i = 0; i < columns; i++) {
		values[i] += view_value(from, i);
		if (data->view->differential)
			values[columns + i] += view_base_value(data->view, from, i);
	}
	return index;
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

/* Takes @value. */
static void write_json(FILE *out, const char *before, json_t *value)
{
	fputs(before, out);
	json_dump_callback(value, write_escaped, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

/* Millions of these are written, and fprintf() would take most of the time. */
static void write_number(FILE *out, size_t position, uint64_t number)
{
	char text[24], *first = text + sizeof(text);

	do
		*--first = DIGITS[number % 10];
	while (number /= 10);
	if (position)
		*--first = ',';
	while (first < text + sizeof(text))
		putc_unlocked(*first++, out);
}

/* Writes one uint32_t of each key of @keys. */
#define write_field(out, before, keys, type, field) \
	write_column(out, before, keys, sizeof(type), offsetof(type, field))

static void write_column(FILE *out, const char *before, const struct interner *keys, size_t size,
			 size_t offset)
{
	fprintf(out, "%s[", before);
	for (size_t i = 0; i < keys->count; i++) {
		const uint32_t *fields = interned_fixed(keys, i, size);

		write_number(out, i, fields[offset / sizeof(*fields)]);
	}
	fputc(']', out);
}

/*
 * What one sample weighs on the new side and on the base, if a timer took them all; or else null.
 * The sizes of other events vary, and the page's sums do not keep them.
 */
static json_t *describe_weights(const struct view *view, size_t column)
{
	struct noise noise = noise_of(view->message, column);

	if (!noise.is_periodic || column != noise.size_column ||
	    profile_type_of(view->message) != TYPE_CPU || (view->differential && noise.scale <= 0))
		return json_null();
	if (!view->differential)
		return json_pack("[f]", noise_weight(view->message));
	return json_pack("[ff]", noise.weights[NEW], noise.scale * noise.weights[BASE])
		       ?: json_null();
}

/* A served page shows the time that it asked for, and needs no comment on it. */
static json_t *describe_comments(struct view *view, bool is_file)
{
	json_t *comments = json_array();

	for (size_t i = 0; i < view->message->n_comment; i++) {
		const char *comment = view_text(view, view->message->comment[i]);

		if (!noise_is_mark(comment) && (is_file || !coverage_is_mark(comment)))
			json_array_append_new(comments, json_string(comment));
	}
	return comments;
}

static void write_header(FILE *out, struct view *view, bool is_file)
{
	const Pprof__Profile *message = view->message;
	json_t *types = json_array(), *by = json_array();
	char title[TITLE_MAX];

	text_printable(title, sizeof(title), view->options->title ?: "");
	for (size_t i = 0; i < message->n_sample_type; i++)
		json_array_append_new(
			types, json_pack("{ss ss sb so}", "name",
					 view_text(view, message->sample_type[i]->type), "unit",
					 view_text(view, message->sample_type[i]->unit), "gauge",
					 profile_is_gauge(message, i), "weights",
					 describe_weights(view, i)));
	vec_for_each(key, &view->options->by)
		json_array_append_new(by, text_json(*key));
	write_json(out, "{\"title\":", json_string(title));
	write_json(out, ",\"types\":", types);
	write_json(out, ",\"comments\":", describe_comments(view, is_file));
	write_json(out, ",\"by\":", by);
	write_json(out, ",\"services\":", json_boolean(view->has_services));
	write_json(out, ",\"threads\":", json_boolean(view->options->threads));
	fprintf(out, ",\"type\":%zu,\"start\":%" PRId64 ",\"duration\":%" PRId64, view->type,
		message->time_nanos, message->duration_nanos);
}

/* Many frames share a path, so each is stored once. */
static void write_frames(FILE *out, struct view *view)
{
	static const char *const kinds[] = {
		[FRAME_USER] = "user",
		[FRAME_KERNEL] = "kernel",
		[FRAME_PROCESS] = "process",
		[FRAME_MARKER] = "marker",
	};
	struct interner paths = { 0 };

	fputs(",\"frames\":[", out);
	vec_for_each(frame, &view->frames) {
		/* A difference keeps no paths, and its mappings only stand for roles. */
		const char *path = role_of_file(frame->file) == ROLE_UNSET ? frame->file : "";
		json_int_t file = intern(&paths, path, strlen(path) + 1);
		json_int_t source = intern(&paths, frame->source, strlen(frame->source) + 1);

		write_json(out, frame == view->frames.at ? "" : ",",
			   json_pack("[ssII]", frame->name, kinds[frame->kind], file, source));
	}
	fputs("],\"paths\":[", out);
	for (size_t i = 0; i < paths.count; i++)
		write_json(out, i ? "," : "", json_string(interned(&paths, i, &(size_t){ 0 })));
	fputc(']', out);
	interner_free(&paths);
}

static void write_owners(FILE *out, const struct page_data *data)
{
	fputs(",\"labels\":[", out);
	for (size_t i = 0; i < data->labels.count; i++) {
		const struct page_label *label = interned_fixed(&data->labels, i, sizeof(*label));
		char number[sizeof("-9223372036854775808")];

		snprintf(number, sizeof(number), "%" PRId64, label->number);
		write_json(out, i ? "," : "", json_pack("[ss]", label->key, label->text ?: number));
	}
	fputs("],\"owners\":[", out);
	for (size_t i = 0; i < data->owners.count; i++) {
		size_t size;
		const uintptr_t *owner = interned(&data->owners, i, &size);
		const char *kernel_thread;

		memcpy(&kernel_thread, owner, sizeof(kernel_thread));
		write_json(out, i ? ",[" : "[", json_string(kernel_thread ?: ""));
		for (size_t j = 1; j < size / sizeof(*owner); j++)
			write_number(out, j, owner[j]);
		fputc(']', out);
	}
	fputc(']', out);
}

static void write_stacks(FILE *out, const struct page_data *data)
{
	write_field(out, ",\"sites\":{\"call\":", &data->sites, struct site, call);
	write_field(out, ",\"line\":", &data->sites, struct site, line);
	write_field(out, "},\"nodes\":{\"site\":", &data->nodes, struct node, site);
	fputs(",\"up\":[0", out);
	/* The distance to the parent is mostly 1, which keeps the page small. */
	for (size_t i = 1; i < data->nodes.count; i++) {
		const struct node *node = interned_fixed(&data->nodes, i, sizeof(*node));

		write_number(out, i, i - node->parent);
	}
	fputs("]}", out);
}

static void write_samples(FILE *out, const struct page_data *data)
{
	size_t columns = data->view->message->n_sample_type;

	write_field(out, ",\"samples\":{\"node\":", &data->samples, struct page_sample, node);
	write_field(out, ",\"owner\":", &data->samples, struct page_sample, owner);
	write_field(out, ",\"named\":", &data->samples, struct page_sample, named);
	for (size_t column = 0; column < data->width; column++) {
		fputs(!column ? ",\"values\":[[" : column == columns ? "],\"base\":[[" : ",[", out);
		for (size_t i = 0; i < data->samples.count; i++)
			write_number(out, i, data->values.at[i * data->width + column]);
		fputc(']', out);
	}
	fputs("]}", out);
}

/* @indexes has the page's index for each of the message's samples. */
static void write_times(FILE *out, const struct page_data *data, const uint32_t *indexes)
{
	const Pprof__Profile *message = data->view->message;
	struct time_buckets own = { 0 }, *buckets = data->view->options->times ?: &own;
	uint64_t start = message->time_nanos;

	if (buckets == &own) {
		time_buckets_begin(&own, message,
				   (struct time_range){ start, start + message->duration_nanos });
		for (size_t i = 0; i < message->n_sample; i++)
			time_buckets_add(&own, indexes[i], message, message->sample[i],
					 message->sample[i]->value);
	} else {
		time_buckets_renumber(buckets, indexes);
	}
	fputs(",\"times\":", out);
	flamegraph_write_times(out, buckets, data->samples.count);
	time_buckets_free(&own);
}

static void page_data_free(struct page_data *data)
{
	struct interner *interners[] = { &data->sites,	 &data->nodes,	    &data->labels,
					 &data->samples, &data->stack_keys, &data->owners };

	for (size_t i = 0; i < ARRAY_SIZE(interners); i++)
		interner_free(interners[i]);
	vec_free(&data->stacks);
	vec_free(&data->values);
	vec_free(&data->owner);
}

int flamegraph_write_data(FILE *out, struct view *view, bool is_file, struct error *error)
{
	const Pprof__Profile *message = view->message;
	struct page_data data = { .view = view,
				  .width = message->n_sample_type * (1 + view->differential) };
	uint32_t *indexes = xreallocarray(NULL, message->n_sample + 1, sizeof(*indexes));
	int result = 0;

	interner_add_fixed(&data.nodes, &(struct node){ .parent = INTERNER_NONE },
			   sizeof(struct node));
	for (size_t i = 0; i < message->n_sample && !result; i++) {
		indexes[i] = add_sample(&data, message->sample[i]);
		if (data.nodes.count > NODES_MAX)
			result = fail(error, "the graph is over the limit of %d boxes (%s)",
				      NODES_MAX, "write .pb.gz, or narrow with --label");
	}
	if (!result) {
		write_header(out, view, is_file);
		write_frames(out, view);
		write_owners(out, &data);
		write_stacks(out, &data);
		write_samples(out, &data);
		if (is_file && !view->differential)
			write_times(out, &data, indexes);
		fputc('}', out);
	}
	page_data_free(&data);
	free(indexes);
	return result;
}
