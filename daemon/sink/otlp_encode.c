// SPDX-License-Identifier: Apache-2.0
#include "sink/otlp_encode.h"

#include "lang/runtime.h"
#include "pprof/pprof.h"
#include "sink/otlp.pb-c.h"
#include "sink/slice_profile.h"

#define IMAGE_NAME "container.image.name"
#define IMAGE_PARTS 2 /* attributes that split_image() may add */

/* OpenTelemetry's semantic conventions for our labels. Any other label keeps its name. */
static const struct convention {
	const char *label, *attribute;
	const char *beside; /* the row applies only if this label is present too; or NULL */
} conventions[] = { { PROFILE_LABEL_SERVICE, "service.name", NULL },
		    { PROFILE_LABEL_HOST, "host.name", NULL },
		    { PROFILE_LABEL_SOURCE, "pyroprof.source", NULL },
		    { PROFILE_LABEL_TYPE, "pyroprof.type", NULL },
		    { PROFILE_LABEL_PROCESS, "process.title", PROFILE_LABEL_EXECUTABLE },
		    { PROFILE_LABEL_PROCESS, PROFILE_LABEL_EXECUTABLE, NULL },
		    { PROFILE_LABEL_THREAD, "thread.name", NULL },
		    { LABEL_CONTAINER_ID, "container.id", NULL },
		    { LABEL_IMAGE, IMAGE_NAME, LABEL_CONTAINER_ID },
		    { LABEL_CONTAINER, "k8s.container.name", LABEL_POD },
		    { LABEL_CONTAINER, "container.name", NULL },
		    { LABEL_CLUSTER, "k8s.cluster.name", LABEL_NODE },
		    { LABEL_NODE, "k8s.node.name", LABEL_POD },
		    { LABEL_NODE, "k8s.node.name", LABEL_CLUSTER },
		    { LABEL_NAMESPACE, "k8s.namespace.name", LABEL_POD },
		    { LABEL_POD, "k8s.pod.name", NULL },
		    { LABEL_POD_UID, "k8s.pod.uid", NULL },
#define WORKLOAD(kind) { kind, "k8s." kind ".name", LABEL_POD },
		    LABEL_WORKLOADS(WORKLOAD)
#undef WORKLOAD
};

struct link {
	uint8_t trace[16], span[8];
};

/* Mappings, locations, functions and stacks keep their numbers, which leave 0 for none too. */
struct encoder {
	const struct compact_profile *profile;
	const Pprof__Profile *from; /* its tables */
	const char *period_name; /* in place of the profile's own; or NULL */
	struct arena arena;
	VEC(char *) strings;
	VEC(Otlp__Attribute *) attributes;
	VEC(Otlp__Link *) links;
	VEC(Otlp__Sample) by_labels; /* for each label list, a sample with nothing else set */
	struct interner link_index, string_index, attribute_index;
};

static void *new_message(struct encoder *encoder, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = arena_alloc(&encoder->arena, descriptor->sizeof_message);

	protobuf_c_message_init(descriptor, message);
	return message;
}

#define NEW(encoder, name) new_message(encoder, &otlp__##name##__descriptor)

/* Makes @field a list of @count zeroed items. */
#define LIST(encoder, message, field, count) \
	((message)->n_##field = (count),     \
	 (message)->field =                  \
		 arena_alloc(&(encoder)->arena, (message)->n_##field * sizeof(uint64_t)))

static const char *attribute_name(const char *label, const pair_list *others)
{
	for (size_t i = 0; i < ARRAY_SIZE(conventions); i++) {
		const struct convention *row = &conventions[i];

		if (!strcmp(label, row->label) && (!row->beside || pairs_get(others, row->beside)))
			return row->attribute;
	}
	return label;
}

static int32_t add_string(struct encoder *encoder, const char *text)
{
	int32_t index = (int32_t)intern(&encoder->string_index, text, strlen(text));

	if ((size_t)index == encoder->strings.len)
		vec_push(&encoder->strings, (char *)text);
	return index;
}

static int32_t copy_string(struct encoder *encoder, int64_t index)
{
	return add_string(encoder, encoder->from->string_table[index]);
}

/* The text is inline, because Pyroscope does not follow a value's string index. */
static Otlp__Value *new_value(struct encoder *encoder, const char *text)
{
	Otlp__Value *value = NEW(encoder, value);

	value->text = (char *)text;
	return value;
}

/* The profile interns its strings, so the address of @text can serve as its key. */
static int32_t add_attribute(struct encoder *encoder, const char *name, const char *text)
{
	uintptr_t key[] = { add_string(encoder, name), (uintptr_t)text };
	int32_t index = (int32_t)intern_fixed(&encoder->attribute_index, key, sizeof(key)) + 1;

	if ((size_t)index == encoder->attributes.len) {
		Otlp__Attribute *attribute = NEW(encoder, attribute);

		PPROF_SET(attribute, key, (int32_t)key[0]);
		attribute->value = new_value(encoder, text);
		vec_push(&encoder->attributes, attribute);
	}
	return index;
}

static Otlp__Stack *convert_stack(struct encoder *encoder, uint32_t index)
{
	struct index_list ids = compact_list(&encoder->profile->stacks, index);
	Otlp__Stack *stack = NEW(encoder, stack);

	stack->locations = (int32_t *)ids.at;
	stack->n_locations = ids.len;
	return stack;
}

static int32_t add_link(struct encoder *encoder, const struct link *ids)
{
	int32_t index = (int32_t)intern_fixed(&encoder->link_index, ids, sizeof(*ids));

	if ((size_t)index == encoder->links.len) {
		struct link *kept = arena_copy(&encoder->arena, ids, sizeof(*ids));
		Otlp__Link *link = NEW(encoder, link);

		link->has_trace_id = link->has_span_id = true;
		link->trace_id = (ProtobufCBinaryData){ sizeof(kept->trace), kept->trace };
		link->span_id = (ProtobufCBinaryData){ sizeof(kept->span), kept->span };
		vec_push(&encoder->links, link);
	}
	return index;
}

/* Returns false, and leaves @id alone, unless @hex is exactly @size bytes in hexadecimal. */
static bool parse_id(const char *hex, uint8_t *id, size_t size)
{
	if (strlen(hex) != 2 * size || !made_of(hex, DIGITS "abcdefABCDEF"))
		return false;
	for (size_t i = 0; i < size; i++)
		id[i] = strtoul((char[]){ hex[2 * i], hex[2 * i + 1], '\0' }, NULL, 16);
	return true;
}

static Otlp__Mapping *convert_mapping(struct encoder *encoder, const Pprof__Mapping *from)
{
	Otlp__Mapping *mapping = NEW(encoder, mapping);

	PPROF_SET(mapping, memory_start, from->memory_start);
	PPROF_SET(mapping, memory_limit, from->memory_limit);
	PPROF_SET(mapping, file_offset, from->file_offset);
	PPROF_SET(mapping, filename, copy_string(encoder, from->filename));
	if (from->build_id) {
		LIST(encoder, mapping, attributes, 1);
		mapping->attributes[0] = add_attribute(encoder, "process.executable.build_id.gnu",
						       encoder->from->string_table[from->build_id]);
	}
	return mapping;
}

static Otlp__Function *convert_function(struct encoder *encoder, const Pprof__Function *from)
{
	Otlp__Function *function = NEW(encoder, function);

	PPROF_SET(function, name, copy_string(encoder, from->name));
	PPROF_SET(function, system_name, copy_string(encoder, from->system_name));
	PPROF_SET(function, filename, copy_string(encoder, from->filename));
	PPROF_SET(function, start_line, from->start_line);
	return function;
}

static const char *frame_type(const Pprof__Profile *message, const Pprof__Location *location)
{
	const char *file =
		message->string_table[message->mapping[location->mapping_id - 1]->filename];
	const struct runtime *runtime = runtime_of_mapping(file);
	const char *source = "";

	if (runtime)
		return runtime->frame_type;
	if (!strcmp(file, PROFILE_KERNEL_FILE))
		return "kernel";
	if (location->n_line) {
		uint64_t outermost = location->line[location->n_line - 1]->function_id;

		source = message->string_table[message->function[outermost - 1]->filename];
	}
	return ends_with(source, ".go") ? "go" : ends_with(source, ".rs") ? "rust" : "native";
}

static Otlp__Location *convert_location(struct encoder *encoder, const Pprof__Location *from)
{
	Otlp__Location *location = NEW(encoder, location);

	PPROF_SET(location, mapping, (int32_t)from->mapping_id);
	PPROF_SET(location, address, from->address);
	LIST(encoder, location, lines, from->n_line);
	for (size_t i = 0; i < from->n_line; i++) {
		location->lines[i] = NEW(encoder, line);
		PPROF_SET(location->lines[i], function, (int32_t)from->line[i]->function_id);
		PPROF_SET(location->lines[i], line, from->line[i]->line);
	}
	if (from->mapping_id) {
		LIST(encoder, location, attributes, 1);
		location->attributes[0] = add_attribute(encoder, "profile.frame.type",
							frame_type(encoder->from, from));
	}
	return location;
}

/* Returns a sample with only the attributes and the link that a label list becomes. */
static Otlp__Sample convert_label_list(struct encoder *encoder, uint32_t index)
{
	struct index_list list = compact_list(&encoder->profile->label_lists, index);
	char **text = encoder->from->string_table;
	Otlp__Sample sample = OTLP__SAMPLE__INIT;
	struct link ids = { { 0 }, { 0 } };
	pair_list labels = { 0 };

	for (size_t i = 0; i < list.len; i++) {
		const struct compact_label *label = compact_label(encoder->profile, list.at[i]);

		pairs_set(&labels, text[label->key], text[label->str]);
	}
	LIST(encoder, &sample, attributes, list.len);
	sample.n_attributes = 0;
	for (size_t i = 0; i < list.len; i++) {
		const struct compact_label *label = compact_label(encoder->profile, list.at[i]);
		const char *name = text[label->key], *value = text[label->str];

		if ((!strcmp(name, PROFILE_LABEL_TRACE) &&
		     parse_id(value, ids.trace, sizeof(ids.trace))) ||
		    (!strcmp(name, PROFILE_LABEL_SPAN) &&
		     parse_id(value, ids.span, sizeof(ids.span))))
			continue;
		sample.attributes[sample.n_attributes++] =
			add_attribute(encoder, attribute_name(name, &labels), value);
	}
	vec_free(&labels);
	PPROF_SET(&sample, link, add_link(encoder, &ids));
	return sample;
}

static Otlp__Sample *convert_sample(struct encoder *encoder, struct compact_sample from,
				    int64_t value)
{
	Otlp__Sample *sample =
		arena_copy(&encoder->arena, &encoder->by_labels.at[from.labels], sizeof(*sample));

	PPROF_SET(sample, stack, (int32_t)from.stack);
	LIST(encoder, sample, values, 1);
	sample->values[0] = value;
	return sample;
}

static Otlp__ValueType *new_type(struct encoder *encoder, const char *name, const char *unit)
{
	Otlp__ValueType *type = NEW(encoder, value_type);

	PPROF_SET(type, type, add_string(encoder, name));
	PPROF_SET(type, unit, add_string(encoder, unit));
	return type;
}

/*
 * With @in_periods, times become counts of periods, which is the one form of CPU profile that
 * Pyroscope files under process_cpu. Rounding the running sum keeps the total.
 */
static Otlp__Profile *convert_profile(struct encoder *encoder, size_t first, size_t end,
				      size_t column, bool in_periods)
{
	const Pprof__Profile *from = encoder->from;
	const Pprof__ValueType *type = from->sample_type[column], *period = from->period_type;
	Otlp__Profile *profile = NEW(encoder, profile);
	__int128 unit = in_periods ? from->period : 1, carried = unit / 2;
	char **text = from->string_table;

	profile->sample_type = in_periods ? new_type(encoder, "samples", "count")
					  : new_type(encoder, text[type->type], text[type->unit]);
	if (period)
		profile->period_type = new_type(encoder, encoder->period_name ?: text[period->type],
						text[period->unit]);
	PPROF_SET(profile, period, from->period);
	PPROF_SET(profile, time_unix_nano, from->time_nanos);
	PPROF_SET(profile, duration_nano, from->duration_nanos);
	LIST(encoder, profile, samples, end - first);
	profile->n_samples = 0;
	for (size_t i = first; i < end; i++) {
		carried += MAX(compact_values(encoder->profile, i)[column], 0);
		if (carried >= unit)
			profile->samples[profile->n_samples++] =
				convert_sample(encoder, encoder->profile->samples.at[i],
					       (int64_t)(carried / unit));
		carried %= unit;
	}
	return profile;
}

static bool is_cpu_time(const Pprof__Profile *message, const Pprof__ValueType *type)
{
	return type && !strcmp(message->string_table[type->type], "cpu") &&
	       !strcmp(message->string_table[type->unit], "nanoseconds");
}

/* A CPU profile's column of sample counts is not sent, since its time is sent as a count. */
static bool is_cpu_profile(const Pprof__Profile *message)
{
	return message->period > 0 && is_cpu_time(message, message->period_type) &&
	       is_cpu_time(message, message->sample_type[message->n_sample_type - 1]);
}

size_t otlp_count_columns(const Pprof__Profile *message)
{
	return is_cpu_profile(message) ? 1 : message->n_sample_type;
}

/* An OTLP profile has one sample type, so each column becomes a profile. */
static Otlp__ScopeProfiles *convert_scope(struct encoder *encoder, size_t first, size_t end)
{
	const Pprof__Profile *from = encoder->from;
	Otlp__ScopeProfiles *scope = NEW(encoder, scope_profiles);
	bool cpu = is_cpu_profile(from);

	scope->scope = NEW(encoder, scope);
	scope->scope->name = "pyroprof";
	scope->scope->version = PYROPROF_VERSION;
	LIST(encoder, scope, profiles, from->n_sample_type);
	scope->n_profiles = 0;
	for (size_t i = cpu ? from->n_sample_type - 1 : 0; i < from->n_sample_type; i++) {
		Otlp__Profile *profile = convert_profile(encoder, first, end, i, cpu);

		if (profile->n_samples)
			scope->profiles[scope->n_profiles++] = profile;
	}
	return scope;
}

/* Adds an attribute that is an array of one string, unless a label already has @name. */
static void add_list(struct encoder *encoder, Otlp__Resource *resource, const pair_list *labels,
		     const char *name, const char *text)
{
	Otlp__KeyValue *attribute = NEW(encoder, key_value);
	Otlp__Array *array = NEW(encoder, array);

	if (pairs_get(labels, name))
		return;
	LIST(encoder, array, values, 1);
	array->values[0] = new_value(encoder, text);
	attribute->key = (char *)name;
	attribute->value = new_value(encoder, NULL);
	attribute->value->array = array;
	resource->attributes[resource->n_attributes++] = attribute;
}

/* The conventions have an attribute for each part of NAME:TAG@DIGEST. Returns NAME. */
static const char *split_image(struct encoder *encoder, Otlp__Resource *resource,
			       const pair_list *labels, const char *image)
{
	char *digest = arena_copy(&encoder->arena, image, strlen(image) + 1);
	char *name = strsep(&digest, "@"), *colon = strchr(basename(name), ':');

	/* An image that was run by its id has no name. */
	if (starts_with(image, "sha256:"))
		return image;
	if (colon) {
		*colon = '\0';
		add_list(encoder, resource, labels, "container.image.tags", colon + 1);
	}
	if (digest)
		add_list(encoder, resource, labels, "container.image.repo_digests",
			 arena_adopt(&encoder->arena, xasprintf("%s@%s", name, digest)));
	return name;
}

/* If a label already has a convention's name, the label that maps to that name is dropped. */
static Otlp__Resource *convert_labels(struct encoder *encoder, const pair_list *labels)
{
	Otlp__Resource *resource = NEW(encoder, resource);

	LIST(encoder, resource, attributes, labels->len + IMAGE_PARTS);
	resource->n_attributes = 0;
	vec_for_each(label, labels) {
		const char *name = attribute_name(label->name, labels), *text = label->value;
		Otlp__KeyValue *attribute = NEW(encoder, key_value);

		if (starts_with(name, "__") || (name != label->name && pairs_get(labels, name)))
			continue;
		if (name != label->name && !strcmp(name, IMAGE_NAME))
			text = split_image(encoder, resource, labels, text);
		attribute->key = (char *)name;
		attribute->value = new_value(encoder, text);
		resource->attributes[resource->n_attributes++] = attribute;
	}
	return resource;
}

static Otlp__Dictionary *convert_tables(struct encoder *encoder)
{
	const Pprof__Profile *from = encoder->from;
	Otlp__Dictionary *dictionary = NEW(encoder, dictionary);

#define CONVERT(table, entry)                                                                \
	do {                                                                                 \
		LIST(encoder, dictionary, table, from->n_##entry + 1);                       \
		dictionary->table[0] = NEW(encoder, entry);                                  \
		for (size_t i = 0; i < from->n_##entry; i++)                                 \
			dictionary->table[i + 1] = convert_##entry(encoder, from->entry[i]); \
	} while (0)
	CONVERT(mappings, mapping);
	CONVERT(functions, function);
	CONVERT(locations, location);
#undef CONVERT
	LIST(encoder, dictionary, stacks, encoder->profile->stacks.count);
	for (uint32_t i = 0; i < dictionary->n_stacks; i++)
		dictionary->stacks[i] = convert_stack(encoder, i);
	dictionary->links = encoder->links.at;
	dictionary->n_links = encoder->links.len;
	dictionary->strings = encoder->strings.at;
	dictionary->n_strings = encoder->strings.len;
	dictionary->attributes = encoder->attributes.at;
	dictionary->n_attributes = encoder->attributes.len;
	return dictionary;
}

/* Adds the samples from @first to @end as a resource, unless none of them has a value. */
static void add_resource(struct encoder *encoder, Otlp__Request *request, const pair_list *labels,
			 size_t first, size_t end)
{
	const char *mutex = profile_types[TYPE_MUTEX].series;
	Otlp__ResourceProfiles *resource = NEW(encoder, resource_profiles);

	/* Pyroscope names a series after its period type, and would file mutex under `block`. */
	encoder->period_name =
		strcmp(pairs_get(labels, PROFILE_LABEL_TYPE) ?: "", mutex) ? NULL : mutex;
	LIST(encoder, resource, scope_profiles, 1);
	resource->scope_profiles[0] = convert_scope(encoder, first, end);
	resource->resource = convert_labels(encoder, labels);
	if (resource->scope_profiles[0]->n_profiles)
		request->resource_profiles[request->n_resource_profiles++] = resource;
}

void otlp_encode(byte_vec *out, const struct slice *slice, const struct sink_config *sink)
{
	struct slice_profile *profile = slice_for_server(slice, sink, NULL);
	struct encoder encoder = { .profile = &profile->compact, .from = &profile->compact.tables };
	const struct series *series = batch_series(slice->batch, slice->first);
	Otlp__Request request = OTLP__REQUEST__INIT;
	size_t first = 0;

	add_string(&encoder, "");
	add_link(&encoder, &(struct link){ { 0 }, { 0 } });
	vec_push(&encoder.attributes, NEW(&encoder, attribute));
	for (uint32_t i = 0; i < profile->compact.label_lists.count; i++)
		vec_push(&encoder.by_labels, convert_label_list(&encoder, i));
	LIST(&encoder, &request, resource_profiles, profile->series_ends.len);
	request.n_resource_profiles = 0;
	vec_for_each(end, &profile->series_ends) {
		pair_list labels = slice_labels(slice, series++->first, sink);

		add_resource(&encoder, &request, &labels, first, *end);
		first = *end;
		vec_free(&labels);
	}
	request.dictionary = convert_tables(&encoder);
	if (request.n_resource_profiles)
		bytes_pack(out, &request.base);
	vec_free(&encoder.strings);
	vec_free(&encoder.attributes);
	vec_free(&encoder.links);
	vec_free(&encoder.by_labels);
	interner_free(&encoder.link_index);
	interner_free(&encoder.string_index);
	interner_free(&encoder.attribute_index);
	arena_free(&encoder.arena);
	slice_profile_free(profile);
}
