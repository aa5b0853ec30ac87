// SPDX-License-Identifier: Apache-2.0
#include "target/relabel_result.h"

#include <uapi/pyroprof.h>

#include "base/parse.h"
#include "model/labels.h"
#include "model/meta_labels.h"
#include "target/endpoints.h"

#define ECS_LABEL META_DOCKER_LABEL "com_amazonaws_ecs_"
#define NOMAD_LABEL META_DOCKER_LABEL "com_hashicorp_nomad_"

/* Each default label and its meta label. Where a label has several, the first one set wins. */
static const struct pair label_meta_labels[] = {
	{ PROFILE_LABEL_PROCESS, META_COMM },
	{ PROFILE_LABEL_THREAD, META_THREAD },
	{ LABEL_UNIT, META_UNIT },
	{ LABEL_CONTAINER, META_POD_CONTAINER },
	{ LABEL_CONTAINER, ECS_LABEL "container_name" },
	{ LABEL_CONTAINER, META_CONTAINER_NAME },
	{ LABEL_CONTAINER_ID, META_CONTAINER_ID },
	{ LABEL_IMAGE, META_IMAGE },
	{ LABEL_NAMESPACE, META_NAMESPACE },
	{ LABEL_POD, META_POD_NAME },
	{ LABEL_POD_UID, META_POD_UID },
	{ LABEL_NODE, META_POD_NODE },
	{ "ecs_cluster", ECS_LABEL "cluster" },
	{ "ecs_task_family", ECS_LABEL "task_definition_family" },
	{ "nomad_job", NOMAD_LABEL "job_name" },
	{ "nomad_task", META_NOMAD_TASK },
	{ "nomad_task", NOMAD_LABEL "task_name" },
#define WORKLOAD(kind) { kind, META_POD kind "_name" },
	LABEL_WORKLOADS(WORKLOAD)
#undef WORKLOAD
};

/* The first of these labels that a target has names its service. */
static const char *const service_sources[] = {
	META_POD "annotation_profiles_grafana_com_service_name",
	META_POD "annotation_resource_opentelemetry_io_service_name",
	META_POD "annotation_pyroscope_io_service_name",
#define WORKLOAD(kind) kind,
	LABEL_WORKLOADS(WORKLOAD)
#undef WORKLOAD
		META_POD_CONTAINER,
	META_UNIT,
	META_DOCKER_LABEL "com_docker_compose_service",
	"nomad_task",
	LABEL_CONTAINER,
	META_CGROUP_NAME,
};

/* The instances of a template unit are one service. */
static const char *service_of_unit(const char *unit, struct arena *arena)
{
	size_t length = MIN(strcspn(unit, "@"), strlen(unit) - strlen(".service"));

	return length ? memcpy(arena_alloc(arena, length + 1), unit, length) : unit;
}

static const char *default_service(const pair_list *meta, const char *process, struct arena *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(service_sources); i++) {
		const char *name = pairs_get(meta, service_sources[i]);

		if (name)
			return strcmp(service_sources[i], META_UNIT) ? name
								     : service_of_unit(name, arena);
	}
	return process;
}

static void set_if_absent(pair_list *labels, const char *name, const char *value)
{
	if (!pairs_get(labels, name))
		pairs_set(labels, name, value);
}

/* Adds the pod meta labels of Prometheus that can be derived on the node. */
static void add_pod_meta_labels(const struct relabel_context *context, pair_list *meta,
				struct arena *arena)
{
	const char *runtime = pairs_get(meta, META_RUNTIME),
		   *id = pairs_get(meta, META_CONTAINER_ID);
	char *init = meta_label_name(META_INIT_OF, pairs_get(meta, META_POD_CONTAINER) ?: "");

	set_if_absent(meta, META_POD_NODE, context->settings->kubernetes.node ?: context->host);
	pairs_set(meta, META_NODE, pairs_get(meta, META_POD_NODE));
	pairs_set(meta, META_POD "container_init", pairs_get(meta, arena_adopt(arena, init)));
	pairs_set(meta, META_POD "container_image", pairs_get(meta, META_IMAGE));
	if (runtime && id)
		pairs_set(meta, META_POD "container_id",
			  arena_adopt(arena, xasprintf("%s://%s", runtime, id)));
}

void relabel_add_defaults(const struct relabel_context *context, pair_list *meta,
			  const char *process, struct arena *arena)
{
	const struct kubernetes_settings *kubernetes = &context->settings->kubernetes;

	if (pairs_get(meta, META_POD_UID) || pairs_get(meta, META_POD_NAME))
		add_pod_meta_labels(context, meta, arena);
	for (size_t i = 0; i < ARRAY_SIZE(label_meta_labels); i++)
		set_if_absent(meta, label_meta_labels[i].name,
			      pairs_get(meta, label_meta_labels[i].value));
	set_if_absent(meta, LABEL_NODE,
		      kubernetes->node
			      ?: kubernetes->cluster ? context->host
						     : NULL);
	pairs_set(meta, LABEL_CLUSTER, kubernetes->cluster);
	pairs_set(meta, PROFILE_LABEL_SERVICE,
		  context->by_process ? process : default_service(meta, process, arena));
	pairs_set(meta, PROFILE_LABEL_HOST, context->host);
	pairs_set(meta, PROFILE_LABEL_SOURCE, context->source);
	pairs_merge(meta, &context->settings->labels);
}

bool relabel_is_default(const char *label)
{
	for (size_t i = 0; i < ARRAY_SIZE(label_meta_labels); i++) {
		if (!strcmp(label, label_meta_labels[i].name))
			return true;
	}
	return !strcmp(label, LABEL_CLUSTER) || !strcmp(label, PROFILE_LABEL_SERVICE) ||
	       !strcmp(label, PROFILE_LABEL_HOST) || !strcmp(label, PROFILE_LABEL_SOURCE);
}

static void pack_labels(const pair_list *labels, packed_pairs *packed)
{
	packed->len = 0;
	vec_for_each(label, labels) {
		if (!starts_with(label->name, "__") || !strcmp(label->name, PROFILE_LABEL_TYPE))
			packed_add(packed, label->name, label->value);
	}
}

static int read_types(const char *text, type_set allowed, type_set *types, struct error *error)
{
	*types = 0;
	return strcmp(text, "none") ? types_read(CHOICE_TYPES, text, allowed, types, error) : 0;
}

static int read_frequency(const char *text, uint64_t most, uint64_t *frequency, struct error *error)
{
	return parse_number(CHOICE_FREQUENCY, text, (struct range){ 1, most }, frequency, error);
}

/* The value may come from a pod's annotation, so an invalid one is ignored. */
static type_set choose_types(const struct relabel_context *context, const pair_list *labels,
			     type_set usual)
{
	const char *text = pairs_get(labels, CHOICE_TYPES);
	struct error ignored;
	type_set types;

	if (text == relabel_varies)
		return context->types;
	if (!text || read_types(text, TYPES_ALL, &types, &ignored))
		return usual;
	return types_with_implied(types) & context->types;
}

static uint32_t choose_divisor(const struct relabel_context *context, const pair_list *labels)
{
	const char *text = pairs_get(labels, CHOICE_FREQUENCY);
	uint64_t most = NS_PER_SEC / context->period_ns, frequency;
	struct error ignored;

	if (!text || read_frequency(text, most, &frequency, &ignored))
		return 1;
	return MIN((most + frequency / 2) / frequency, PYROPROF_MAX_STRIDE);
}

int relabel_check_choices(const struct relabel_rule *rule, uint64_t frequency, type_set types,
			  struct error *error)
{
	const char *value = rule->replacement;
	struct error cause;

	if (rule->action != ACTION_REPLACE || !*value || strchr(value, '$'))
		return 0;
	if (!strcmp(rule->target_label, CHOICE_FREQUENCY) &&
	    read_frequency(value, frequency, &frequency, &cause))
		return fail(error, "%s (a rule can only lower the rate that frequency sets)",
			    cause.text);
	if (!strcmp(rule->target_label, CHOICE_TYPES) &&
	    read_types(value, types_with_implied(types), &types, &cause))
		return fail(error, "%s (a rule chooses none, or among profile_types)", cause.text);
	if (!strcmp(rule->target_label, CHOICE_SCRAPE_TYPES))
		return types_read(CHOICE_SCRAPE_TYPES, value, TYPES_SCRAPED, &types, error);
	return 0;
}

/*
 * The names and the address are only for rules to read, and stay only if a rule has set them. Each
 * sample has its own names, and an address is scraped only if a rule asks for that.
 */
static const struct relabel_rule *apply_rules(const relabel_rules *rules, pair_list *meta,
					      struct arena *arena)
{
	const struct pair temporary[] = {
		{ PROFILE_LABEL_PROCESS, pairs_get(meta, META_COMM) },
		{ PROFILE_LABEL_THREAD, pairs_get(meta, META_THREAD) },
		{ CHOICE_ADDRESS, pairs_get(meta, CHOICE_ADDRESS) },
	};
	const struct relabel_rule *dropped_by = relabel_apply(rules, meta, arena);

	for (size_t i = 0; i < ARRAY_SIZE(temporary); i++) {
		if (pairs_get(meta, temporary[i].name) == temporary[i].value)
			pairs_set(meta, temporary[i].name, NULL);
	}
	return dropped_by;
}

/* In the order of a port's fields in META_PORTS_OF. */
static const char *const port_fields[] = { META_CONTAINER_PORT "number",
					   META_CONTAINER_PORT "protocol",
					   META_CONTAINER_PORT "name" };

/* Whether @rules can distinguish one port from another. */
static bool ports_are_read(const relabel_rules *rules)
{
	for (size_t i = 0; i < ARRAY_SIZE(port_fields); i++) {
		if (relabel_reads(rules, port_fields[i]))
			return true;
	}
	vec_for_each(rule, rules) {
		if (relabel_has_source(rule, CHOICE_ADDRESS))
			return true;
	}
	return false;
}

/*
 * Sets the meta labels of the container's port at @index, and its __address__. Returns false if
 * there is no such port. If the container has none at all, the address is the pod's IP alone.
 */
static bool ports_select(pair_list *meta, size_t index, struct arena *arena)
{
	const char *container = pairs_get(meta, META_POD_CONTAINER) ?: "";
	const char *list =
		pairs_get(meta, arena_adopt(arena, meta_label_name(META_PORTS_OF, container)));
	char *rest = list ? arena_adopt(arena, xasprintf("%s", list)) : NULL, *port = NULL;
	const char *ip = pairs_get(meta, META_POD_IP), *number;

	for (size_t i = 0; i <= index; i++)
		port = strsep(&rest, ",");
	for (size_t i = 0; i < ARRAY_SIZE(port_fields); i++)
		pairs_set(meta, port_fields[i], strsep(&port, "/"));
	number = pairs_get(meta, port_fields[0]);
	pairs_set(meta, CHOICE_ADDRESS,
		  ip && number ? arena_adopt(arena, meta_label_address(ip, number)) : ip);
	return number;
}

/*
 * Prometheus makes a target of each port that a container declares. Here a container is one target,
 * so the rules are tried on each port, and the first port that they keep gives the labels.
 */
static const struct relabel_rule *apply_to_ports(const relabel_rules *rules, pair_list *meta,
						 struct arena *arena)
{
	const struct relabel_rule *dropped_by;
	pair_list before = { 0 };
	size_t port = 0;

	vec_append(&before, meta->at, meta->len);
	ports_select(&before, port, arena);
	do {
		meta->len = 0;
		vec_append(meta, before.at, before.len);
		dropped_by = apply_rules(rules, meta, arena);
	} while (dropped_by && ports_select(&before, ++port, arena));
	vec_free(&before);
	return dropped_by;
}

void relabel_target(const struct relabel_context *context, pair_list *meta, const char *process,
		    struct relabel_result *relabeled)
{
	struct pair required[] = { { .name = PROFILE_LABEL_SERVICE },
				   { .name = PROFILE_LABEL_HOST },
				   { .name = PROFILE_LABEL_SOURCE } };
	const relabel_rules *rules = &context->settings->rules;
	struct arena arena = { 0 };

	relabel_add_defaults(context, meta, process, &arena);
	for (size_t i = 0; i < ARRAY_SIZE(required); i++)
		required[i].value = pairs_get(meta, required[i].name);
	relabeled->dropped_by = ports_are_read(rules) ? apply_to_ports(rules, meta, &arena)
						      : apply_rules(rules, meta, &arena);
	for (size_t i = 0; i < ARRAY_SIZE(required); i++)
		set_if_absent(meta, required[i].name, required[i].value);
	relabeled->types = relabeled->dumped_types = relabeled->scrapes.len =
		relabeled->replaced_by.len = 0;
	if (!relabeled->dropped_by) {
		relabeled->types = choose_types(context, meta, context->usual_types);
		relabeled->dumped_types =
			choose_types(context, meta, context->types) & TYPES_DUMPED;
		endpoints_find(context->settings, meta, relabeled);
	}
	relabeled->divisor =
		relabeled->types || relabeled->scrapes.len ? choose_divisor(context, meta) : 0;
	pack_labels(meta, &relabeled->labels);
	arena_free(&arena);
}

void relabel_result_free(struct relabel_result *relabeled)
{
	vec_free(&relabeled->labels);
	vec_free(&relabeled->scrapes);
	vec_free(&relabeled->replaced_by);
}

void relabel_ownerless(const struct relabel_context *context, const char *service,
		       const pair_list *own, packed_pairs *labels)
{
	struct arena arena = { 0 };
	pair_list pairs = { 0 };

	relabel_add_defaults(context, &pairs, service, &arena);
	pairs_merge(&pairs, own);
	pack_labels(&pairs, labels);
	vec_free(&pairs);
	arena_free(&arena);
}
