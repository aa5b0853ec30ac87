// SPDX-License-Identifier: Apache-2.0
/* Turns a pod into the meta labels that Prometheus would discover, and looks up its owners. */
#include "pods.h"

#include <curl/curl.h>
#include <string.h>

#include "base/backoff.h"
#include "model/meta_labels.h"

#define OWNERS_MAX 10000
#define UID_LENGTH_MAX 36
#define REFUSAL_NS (600 * NS_PER_SEC) /* how long a 403 or 404 is remembered */

/* This annotation repeats the whole manifest, with any secret in a container's environment. */
#define APPLIED_MANIFEST "kubectl.kubernetes.io/last-applied-configuration"

static const struct workload {
	const char *kind, *meta;
	const char *group, *resource; /* the API path, for a kind that may have an owner */
} workloads[] = {
	{ "Deployment", META_POD "deployment_name", NULL, NULL },
	{ "StatefulSet", META_POD "statefulset_name", NULL, NULL },
	{ "DaemonSet", META_POD "daemonset_name", NULL, NULL },
	{ "CronJob", META_POD "cronjob_name", NULL, NULL },
	{ "ReplicaSet", META_POD "replicaset_name", "apps/v1", "replicasets" },
	{ "Job", META_POD "job_name", "batch/v1", "jobs" },
};

static void set(json_t *meta, const char *name, const char *value)
{
	if (value && *value)
		json_object_set_new(meta, name, json_string(value));
}

static void set_map(json_t *meta, json_t *map, const char *prefix, const char *present_prefix)
{
	const char *key;
	json_t *value;

	json_object_foreach(map, key, value) {
		char *name = meta_label_name(prefix, key),
		     *present = meta_label_name(present_prefix, key);

		if (strcmp(key, APPLIED_MANIFEST) != 0)
			set(meta, name, json_string_value(value));
		set(meta, present, "true");
		free(name);
		free(present);
	}
}

static int number_of(const json_t *port)
{
	return (int)json_integer_value(json_object_get(port, "containerPort"));
}

static void set_port(json_t *meta, const json_t *container, const json_t *port)
{
	char *number = xasprintf("%d", number_of(port));
	char *owner = meta_label_name(META_PORT_OWNER, number);
	char *named = meta_label_name(META_PORT_NAMED, json_text(port, "name", NULL) ?: "");

	set(meta, owner, json_text(container, "name", NULL));
	set(meta, named, json_text(port, "name", NULL) ? number : NULL);
	free(named);
	free(owner);
	free(number);
}

static void set_container(json_t *meta, const json_t *container, bool init)
{
	const char *name = json_text(container, "name", NULL) ?: "";
	const json_t *ports = json_object_get(container, "ports");
	char *init_meta = meta_label_name(META_INIT_OF, name),
	     *ports_meta = meta_label_name(META_PORTS_OF, name);
	char *list = xasprintf("%s", "");

	for (size_t i = 0; i < json_array_size(ports); i++) {
		const json_t *port = json_array_get(ports, i);
		char *longer = xasprintf("%s%s%d/%s/%s", list, i ? "," : "", number_of(port),
					 json_text(port, "protocol", NULL) ?: "TCP",
					 json_text(port, "name", NULL) ?: "");

		free(list);
		list = longer;
		set_port(meta, container, port);
	}
	set(meta, init_meta, init ? "true" : "false");
	set(meta, ports_meta, list);
	free(list);
	free(ports_meta);
	free(init_meta);
}

static void set_containers(json_t *meta, const json_t *pod, bool init)
{
	const json_t *containers = json_object_get(json_object_get(pod, "spec"),
						   init ? "initContainers" : "containers");

	for (size_t i = 0; i < json_array_size(containers); i++)
		set_container(meta, json_array_get(containers, i), init);
}

static json_t *controller_of(const json_t *object)
{
	const json_t *owners =
		json_object_get(json_object_get(object, "metadata"), "ownerReferences");

	for (size_t i = 0; i < json_array_size(owners); i++) {
		if (json_is_true(json_object_get(json_array_get(owners, i), "controller")))
			return json_array_get(owners, i);
	}
	return NULL;
}

static const char *readiness(const json_t *pod)
{
	const json_t *conditions = json_object_get(json_object_get(pod, "status"), "conditions");

	for (size_t i = 0; i < json_array_size(conditions); i++) {
		const json_t *condition = json_array_get(conditions, i);
		const char *status = json_text(condition, "status", NULL) ?: "";

		if (!strcmp(json_text(condition, "type", NULL) ?: "", "Ready") &&
		    strcmp(status, "Unknown") != 0)
			return strcmp(status, "True") ? "false" : "true";
	}
	return "unknown";
}

/* Returns NULL for a kind that we do not know. */
static const struct workload *name_workload(json_t *meta, const json_t *reference)
{
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		if (!strcmp(json_text(reference, "kind", NULL) ?: "", workloads[i].kind)) {
			set(meta, workloads[i].meta, json_text(reference, "name", NULL));
			return &workloads[i];
		}
	}
	return NULL;
}

static int take_controller(void *context, json_t *object, struct error *error)
{
	(void)error;
	json_decref(*(json_t **)context);
	*(json_t **)context = json_incref(controller_of(object));
	return 0;
}

/* Pauses look-ups for as long as the server asks, or for longer after each failure. */
static void back_off(struct owner_cache *cache, const char *kind, const struct error *error)
{
	static const struct backoff backoff = { NS_PER_SEC, 64 * NS_PER_SEC };
	unsigned int seconds;

	cache->pause_ns = backoff_next(backoff, cache->pause_ns);
	seconds = MAX(cache->pause_ns / NS_PER_SEC, cache->api->retry_after);
	cache->retry_at = now_ns() + seconds * NS_PER_SEC;
	log_warning("cannot find the owner of a %s: %s; asking again in %u s", kind, error->text,
		    seconds);
}

/* Returns the cache entry for the workload at @reference, or NULL if the request failed. */
static json_t *look_up(struct owner_cache *cache, const struct workload *workload,
		       const json_t *reference, const char *namespace)
{
	char *name = curl_easy_escape(NULL, json_text(reference, "name", NULL) ?: "", 0);
	char *space = curl_easy_escape(NULL, namespace, 0);
	char *path = xasprintf("/apis/%s/namespaces/%s/%s/%s", workload->group, space,
			       workload->resource, name);
	json_t *controller = NULL;
	struct error error;
	int result = api_get(cache->api, path, take_controller, &controller, &error);

	curl_free(name);
	curl_free(space);
	free(path);
	if (result && result != 403 && result != 404) {
		json_decref(controller);
		back_off(cache, workload->kind, &error);
		return NULL;
	}
	if (result == 403 && !cache->warned_of_refusal)
		log_warning("cannot find the owner of a %s: %s", workload->kind, error.text);
	cache->warned_of_refusal |= result == 403;
	cache->pause_ns = 0;
	if (result)
		return json_integer((json_int_t)now_ns() + (json_int_t)REFUSAL_NS);
	return controller ?: json_null();
}

/* Returns the workload's cache entry, and looks it up if need be. NULL if that must wait. */
static const json_t *owner_of(struct owner_cache *cache, const struct workload *workload,
			      const json_t *reference, const char *namespace)
{
	const char *uid = json_text(reference, "uid", NULL) ?: "";
	json_t *owner = json_object_get(cache->by_uid, uid);

	if (owner && (!json_is_integer(owner) || now_ns() < (uint64_t)json_integer_value(owner)))
		return owner;
	if (now_ns() < cache->retry_at)
		return NULL;
	if (json_object_size(cache->by_uid) >= OWNERS_MAX)
		json_object_clear(cache->by_uid);
	owner = look_up(cache, workload, reference, namespace);
	return owner && !json_object_set_new(cache->by_uid, uid, owner) ? owner : NULL;
}

/* A Deployment names each ReplicaSet after itself and a hash, which it also puts on the pods. */
static void infer_deployment(json_t *meta, const json_t *pod)
{
	const char *replica_set = json_text(meta, META_POD "replicaset_name", NULL) ?: "";
	const char *hash = json_text(pod, "metadata", "labels", "pod-template-hash", NULL);
	const char *dash = strrchr(replica_set, '-');

	if (hash && dash && !strcmp(dash + 1, hash))
		json_object_set_new(meta, META_POD "deployment_name",
				    json_stringn(replica_set, dash - replica_set));
}

/* Returns false if an owner has yet to be looked up. */
static bool set_owners(struct owner_cache *cache, json_t *meta, const json_t *pod)
{
	const json_t *reference = controller_of(pod), *owner;
	const struct workload *workload = name_workload(meta, reference);

	set(meta, META_POD "controller_kind", json_text(reference, "kind", NULL));
	set(meta, META_POD "controller_name", json_text(reference, "name", NULL));
	if (!workload || !workload->resource)
		return true;
	owner = owner_of(cache, workload, reference,
			 json_text(pod, "metadata", "namespace", NULL) ?: "");
	if (!owner || json_is_integer(owner))
		infer_deployment(meta, pod);
	else
		name_workload(meta, owner);
	return owner;
}

json_t *pod_labels(struct owner_cache *cache, const json_t *pod, bool *complete)
{
	const json_t *metadata = json_object_get(pod, "metadata");
	json_t *meta = json_object();

	set(meta, META_NAMESPACE, json_text(metadata, "namespace", NULL));
	set(meta, META_POD_NAME, json_text(metadata, "name", NULL));
	set(meta, META_POD_UID, json_text(metadata, "uid", NULL));
	set(meta, META_POD_NODE, json_text(pod, "spec", "nodeName", NULL));
	set(meta, META_POD "phase", json_text(pod, "status", "phase", NULL));
	set(meta, META_POD_IP, json_text(pod, "status", "podIP", NULL));
	set(meta, META_POD "host_ip", json_text(pod, "status", "hostIP", NULL));
	set(meta, META_POD "ready", readiness(pod));
	set_containers(meta, pod, true);
	set_containers(meta, pod, false);
	*complete = set_owners(cache, meta, pod);
	/* Labels and annotations come last, since the daemon limits the total size. */
	set_map(meta, json_object_get(metadata, "labels"), META_POD "label_",
		META_POD "labelpresent_");
	set_map(meta, json_object_get(metadata, "annotations"), META_POD "annotation_",
		META_POD "annotationpresent_");
	return meta;
}

/* A static pod runs under the kubelet's uid for it. The API has a mirror pod, with another uid. */
const char *pod_uid(const json_t *pod)
{
	const char *uid = json_text(pod, "metadata", "uid", NULL);

	if (!strcmp(json_text(controller_of(pod), "kind", NULL) ?: "", "Node"))
		uid = json_text(pod, "metadata", "annotations", "kubernetes.io/config.mirror", NULL)
			      ?: uid;
	return uid && *uid && strlen(uid) <= UID_LENGTH_MAX && !uid[strspn(uid, HEX_DIGITS "-")]
		       ? uid
		       : NULL;
}
