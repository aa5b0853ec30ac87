// SPDX-License-Identifier: Apache-2.0
#include "describe.h"

#include <curl/curl.h>
#include <string.h>

#include "target/facts.h"

#define OWNERS_MAX 10000
#define UID_LENGTH_MAX 36

/* It repeats the whole manifest, with any secret in its environment. */
#define APPLIED_MANIFEST "kubectl.kubernetes.io/last-applied-configuration"

static const struct workload {
	const char *kind, *fact;
	const char *group, *resource; /* for one that another may own */
} workloads[] = {
	{ "Deployment", FACT_POD "deployment_name", NULL, NULL },
	{ "StatefulSet", FACT_POD "statefulset_name", NULL, NULL },
	{ "DaemonSet", FACT_POD "daemonset_name", NULL, NULL },
	{ "CronJob", FACT_POD "cronjob_name", NULL, NULL },
	{ "ReplicaSet", FACT_POD "replicaset_name", "apps/v1", "replicasets" },
	{ "Job", FACT_POD "job_name", "batch/v1", "jobs" },
};

static void set(json_t *facts, const char *name, const char *value)
{
	if (value && *value)
		json_object_set_new(facts, name, json_string(value));
}

static void set_map(json_t *facts, json_t *map, const char *prefix, const char *present_prefix)
{
	const char *key;
	json_t *value;

	json_object_foreach(map, key, value) {
		char *name = fact_name(prefix, key), *present = fact_name(present_prefix, key);

		if (strcmp(key, APPLIED_MANIFEST) != 0)
			set(facts, name, json_string_value(value));
		set(facts, present, "true");
		free(name);
		free(present);
	}
}

static void set_port(json_t *facts, const json_t *container, const json_t *port)
{
	char *number =
		xasprintf("%d", (int)json_integer_value(json_object_get(port, "containerPort")));
	char *owner = fact_name(FACT_PORT_OWNER, number);
	char *named = fact_name(FACT_PORT_NAMED, json_text(port, "name", NULL) ?: "");

	set(facts, owner, json_text(container, "name", NULL));
	set(facts, named, json_text(port, "name", NULL) ? number : NULL);
	free(named);
	free(owner);
	free(number);
}

static void set_ports(json_t *facts, const json_t *pod)
{
	const json_t *containers = json_object_get(json_object_get(pod, "spec"), "containers");

	for (size_t i = 0; i < json_array_size(containers); i++) {
		const json_t *ports = json_object_get(json_array_get(containers, i), "ports");

		for (size_t j = 0; j < json_array_size(ports); j++)
			set_port(facts, json_array_get(containers, i), json_array_get(ports, j));
	}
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
static const struct workload *name_workload(json_t *facts, const json_t *reference)
{
	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
		if (!strcmp(json_text(reference, "kind", NULL) ?: "", workloads[i].kind)) {
			set(facts, workloads[i].fact, json_text(reference, "name", NULL));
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

/* One that has gone, or that we may not read, counts as having no controller. */
static int look_up(struct describer *describer, const struct workload *workload,
		   const json_t *reference, const char *namespace, struct error *error)
{
	char *name = curl_easy_escape(NULL, json_text(reference, "name", NULL) ?: "", 0);
	char *space = curl_easy_escape(NULL, namespace, 0);
	char *path = xasprintf("/apis/%s/namespaces/%s/%s/%s", workload->group, space,
			       workload->resource, name);
	json_t *controller = NULL;
	int result = api_get(describer->api, path, take_controller, &controller, error);

	if (result == 403 && !describer->told_of_refusal)
		log_warning("cannot find the owner of a %s: %s", workload->kind, error->text);
	describer->told_of_refusal |= result == 403;
	if (json_object_size(describer->owners) >= OWNERS_MAX)
		json_object_clear(describer->owners);
	if (!result)
		json_object_set(describer->owners, json_text(reference, "uid", NULL) ?: "",
				controller ?: json_null());
	json_decref(controller);
	curl_free(name);
	curl_free(space);
	free(path);
	return result && result != 403 && result != 404 ? -1 : 0;
}

static int set_owners(struct describer *describer, json_t *facts, const json_t *pod,
		      struct error *error)
{
	const json_t *reference = controller_of(pod);
	const struct workload *workload = name_workload(facts, reference);
	const char *uid = json_text(reference, "uid", NULL) ?: "";

	set(facts, FACT_POD "controller_kind", json_text(reference, "kind", NULL));
	set(facts, FACT_POD "controller_name", json_text(reference, "name", NULL));
	if (!workload || !workload->resource)
		return 0;
	if (!json_object_get(describer->owners, uid) &&
	    look_up(describer, workload, reference,
		    json_text(pod, "metadata", "namespace", NULL) ?: "", error))
		return -1;
	name_workload(facts, json_object_get(describer->owners, uid));
	return 0;
}

json_t *describe_pod(struct describer *describer, const json_t *pod, struct error *error)
{
	const json_t *metadata = json_object_get(pod, "metadata");
	json_t *facts = json_object();

	set(facts, FACT_NAMESPACE, json_text(metadata, "namespace", NULL));
	set(facts, FACT_POD_NAME, json_text(metadata, "name", NULL));
	set(facts, FACT_POD_UID, json_text(metadata, "uid", NULL));
	set(facts, FACT_POD_NODE, json_text(pod, "spec", "nodeName", NULL));
	set(facts, FACT_POD "phase", json_text(pod, "status", "phase", NULL));
	set(facts, FACT_POD_IP, json_text(pod, "status", "podIP", NULL));
	set(facts, FACT_POD "host_ip", json_text(pod, "status", "hostIP", NULL));
	set(facts, FACT_POD "ready", readiness(pod));
	set_ports(facts, pod);
	if (set_owners(describer, facts, pod, error)) {
		json_decref(facts);
		return NULL;
	}
	/* Last, since the daemon takes only so much. */
	set_map(facts, json_object_get(metadata, "labels"), FACT_POD "label_",
		FACT_POD "labelpresent_");
	set_map(facts, json_object_get(metadata, "annotations"), FACT_POD "annotation_",
		FACT_POD "annotationpresent_");
	return facts;
}

/* A static pod runs under the kubelet's own uid for it. The API has only a mirror, with another. */
const char *describe_uid(const json_t *pod)
{
	const char *uid = json_text(pod, "metadata", "uid", NULL);

	if (!strcmp(json_text(controller_of(pod), "kind", NULL) ?: "", "Node"))
		uid = json_text(pod, "metadata", "annotations", "kubernetes.io/config.mirror", NULL)
			      ?: uid;
	return uid && *uid && strlen(uid) <= UID_LENGTH_MAX && !uid[strspn(uid, HEX_DIGITS "-")]
		       ? uid
		       : NULL;
}
