// SPDX-License-Identifier: Apache-2.0
/* Docker's and OCI's files hold the container's environment, so only named keys are ever taken. */
#include "sandbox/container/metadata.h"

#include <dirent.h>
#include <jansson.h>
#include <unistd.h>

#include "base/bytes.h"
#include "model/meta_labels.h"

#define FILE_MAX (8 * MIB)
#define ENTRIES_MAX 100000
#define NAME_LENGTH_MAX 512

/* An unlimited rlimit is 2^64 - 1, which is past jansson's integers. No number is taken here. */
#define ANY_JSON (JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL)

struct parser {
	const struct metadata_query *query;
	packed_pairs *meta;
};

/* A truncated value could match a rule that the whole does not, so a long one is left out. */
static void add(struct parser *parser, const char *name, const char *value)
{
	if (value && strlen(value) <= PAIR_VALUE_MAX && strlen(name) <= NAME_LENGTH_MAX &&
	    parser->meta->len + strlen(name) + PAIR_VALUE_MAX + 2 <= METADATA_LABELS_MAX)
		packed_add(parser->meta, name, value);
}

/* A string with a NUL in it would be cut short, so it counts as absent. */
static const char *string_of(const json_t *json)
{
	const char *text = json_string_value(json);

	return text && strlen(text) == json_string_length(json) ? text : NULL;
}

static const char *string_at(const json_t *object, const char *key)
{
	return string_of(json_object_get(object, key));
}

/* Reads the keys that runtimes put in OCI annotations and in Docker's labels. */
static void read_known_keys(struct parser *parser, const json_t *map)
{
	static const struct pair known[] = {
		{ "io.kubernetes.cri.sandbox-name", META_POD_NAME },
		{ "io.kubernetes.cri.sandbox-namespace", META_NAMESPACE },
		{ "io.kubernetes.cri.sandbox-uid", META_POD_UID },
		{ "io.kubernetes.cri.container-name", META_POD_CONTAINER },
		{ "io.kubernetes.cri.image-name", META_IMAGE },
		{ "io.kubernetes.pod.name", META_POD_NAME },
		{ "io.kubernetes.pod.namespace", META_NAMESPACE },
		{ "io.kubernetes.pod.uid", META_POD_UID },
		{ "io.kubernetes.container.name", META_POD_CONTAINER },
		{ "io.kubernetes.cri-o.ImageName", META_IMAGE },
		{ "nerdctl/name", META_CONTAINER_NAME },
	};

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		add(parser, known[i].value, string_at(map, known[i].name));
}

static void read_containerd(struct parser *parser, json_t *config)
{
	add(parser, META_RUNTIME, "containerd");
	/* ctr uses the container's name as its id, where other clients generate one. */
	if (strlen(parser->query->id) != CONTAINER_ID_LENGTH) {
		add(parser, META_CONTAINER_ID, parser->query->id);
		add(parser, META_CONTAINER_NAME, parser->query->id);
	}
	read_known_keys(parser, json_object_get(config, "annotations"));
}

static void read_crio(struct parser *parser, json_t *config)
{
	const json_t *annotations = json_object_get(config, "annotations");
	json_t *labels = json_loads(string_at(annotations, "io.kubernetes.cri-o.Labels") ?: "",
				    ANY_JSON, NULL);

	read_known_keys(parser, labels);
	read_known_keys(parser, annotations);
	json_decref(labels);
}

/* Docker's API, and so Prometheus, puts a slash before a name. */
static void add_docker_names(struct parser *parser, const char *runtime, const char *name,
			     const char *image)
{
	char *slashed = name && *name ? xasprintf("/%s", name + (*name == '/')) : NULL;

	add(parser, META_RUNTIME, runtime);
	add(parser, META_CONTAINER_NAME, slashed ? slashed + 1 : NULL);
	add(parser, META_IMAGE, image);
	add(parser, META_DOCKER "id", parser->query->id);
	add(parser, META_DOCKER "name", slashed);
	free(slashed);
}

static void read_podman(struct parser *parser, json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *entry = json_array_get(list, i);
		json_t *more;

		if (strcmp(string_at(entry, "id") ?: "", parser->query->id) != 0)
			continue;
		more = json_loads(string_at(entry, "metadata") ?: "", ANY_JSON, NULL);
		add_docker_names(parser, "podman",
				 string_of(json_array_get(json_object_get(entry, "names"), 0)),
				 string_at(more, "image-name"));
		json_decref(more);
	}
}

static void read_docker(struct parser *parser, json_t *container)
{
	const json_t *config = json_object_get(container, "Config");
	json_t *labels = json_object_get(config, "Labels"), *value;
	const char *key;

	add_docker_names(parser, "docker", string_at(container, "Name"),
			 string_at(config, "Image"));
	read_known_keys(parser, labels);
	json_object_foreach(labels, key, value) {
		char *name = meta_label_name(META_DOCKER_LABEL, key);

		add(parser, name, string_of(value));
		free(name);
	}
}

static void read_sidecar(struct parser *parser, json_t *pod)
{
	const char *name;
	json_t *value;

	json_object_foreach(pod, name, value) {
		if (starts_with(name, META_KUBERNETES) && !name[strspn(name, LABEL_LETTERS)])
			add(parser, name, string_of(value));
	}
}

/* Finds the entry that ends in @end, which it frees, and splits it at each _ into @meta. */
static void read_log_name(struct parser *parser, int directory, char *end, const char *const *meta)
{
	DIR *entries = fdopendir(dup(directory));
	struct dirent *entry;

	for (int i = 0; entries && i < ENTRIES_MAX && (entry = readdir(entries)); i++) {
		char *rest = entry->d_name;

		if (!ends_with(rest, end))
			continue;
		rest[strlen(rest) - strlen(end)] = '\0';
		for (; *meta; meta++)
			add(parser, *meta, strsep(&rest, "_"));
		break;
	}
	if (entries)
		closedir(entries);
	free(end);
}

static void read_file(struct parser *parser, const struct metadata_file *file)
{
	static void (*const readers[])(struct parser * parser, json_t * json) = {
		[FORMAT_CONTAINERD] = read_containerd, [FORMAT_CRIO] = read_crio,
		[FORMAT_PODMAN] = read_podman,	       [FORMAT_DOCKER] = read_docker,
		[FORMAT_SIDECAR] = read_sidecar,
	};
	byte_vec bytes = { 0 };
	struct error ignored;
	json_t *json = NULL;

	if (!bytes_read_fd(&bytes, file->fd, FILE_MAX, &ignored))
		json = json_loadb((char *)bytes.at, bytes.len, ANY_JSON, NULL);
	if (json)
		readers[file->format](parser, json);
	json_decref(json);
	vec_free(&bytes);
}

void metadata_parse(const struct metadata_query *query, const struct metadata_files *files,
		    packed_pairs *meta)
{
	static const char *const of_container[] = { META_POD_NAME, META_NAMESPACE,
						    META_POD_CONTAINER, NULL };
	static const char *const of_pod[] = { META_NAMESPACE, META_POD_NAME, NULL };
	struct parser parser = { query, meta };

	for (const struct metadata_file *file = files->at; file < files->at + files->count;
	     file++) {
		if (file->format == FORMAT_CONTAINER_LOGS)
			read_log_name(&parser, file->fd, xasprintf("-%s.log", query->id),
				      of_container);
		else if (file->format == FORMAT_POD_LOGS)
			read_log_name(&parser, file->fd, xasprintf("_%s", query->pod_uid), of_pod);
		else
			read_file(&parser, file);
	}
}
