// SPDX-License-Identifier: Apache-2.0
#include "model/labels.h"
#include "model/meta_labels.h"
#include "target/process_meta.h"
#include "target/relabel_result.h"

/* Meta labels that need no sidecar, apart from process_meta.c's. A final * matches any ending. */
static const char *const from_node[] = {
	META_COMM,
	META_PROGRAM,
	META_THREAD,
	META_CGROUP_PATH,
	META_CGROUP_NAME,
	META_CGROUP_USER,
	META_UNIT,
	META_CONTAINER_ID,
	META_OUTER_ID,
	META_RUNTIME,
	META_CONTAINER_NAME,
	META_IMAGE,
	META_DOCKER "id",
	META_DOCKER "name",
	META_DOCKER_LABEL "*",
	META_ECS_TASK,
	META_NOMAD_ALLOCATION,
	META_NOMAD_TASK,
	META_NAMESPACE,
	META_NODE,
	META_POD_UID,
	META_POD_NAME,
	META_POD_NODE,
	META_POD_CONTAINER,
	META_POD "container_image",
	META_POD "container_id",
	NULL,
};

#define WORKLOAD(kind) kind, META_POD kind "_name",
static const char *const from_sidecar[] = {
	META_POD "phase",
	META_POD "ready",
	META_POD_IP,
	META_POD "host_ip",
	META_POD "label_*",
	META_POD "labelpresent_*",
	META_POD "annotation_*",
	META_POD "annotationpresent_*",
	META_POD "controller_kind",
	META_POD "controller_name",
	META_POD "container_init",
	META_CONTAINER_PORT "name",
	META_CONTAINER_PORT "number",
	META_CONTAINER_PORT "protocol",
	META_PORT_NAMED "*",
	META_PORT_OWNER "*",
	META_PORTS_OF "*",
	META_INIT_OF "*",
	CHOICE_ADDRESS,
	LABEL_WORKLOADS(WORKLOAD) NULL,
};
#undef WORKLOAD

static bool is_among(const char *name, const char *const *names)
{
	for (; *names; names++) {
		if (ends_with(*names, "*") ? !strncmp(name, *names, strlen(*names) - 1)
					   : !strcmp(name, *names))
			return true;
	}
	return false;
}

/* A name that is made from a regex's groups can end in anything, but seldom starts with __. */
static bool may_set(const struct relabel_rule *rule, const char *name)
{
	const char *made = rule->action == ACTION_LABELMAP ? rule->replacement : rule->target_label;
	size_t fixed = strcspn(made ?: "", "$");

	if (!made || (rule->action >= ACTION_KEEP && rule->action <= ACTION_DROPEQUAL))
		return false;
	if (!made[fixed])
		return !strcmp(name, made);
	return fixed ? !strncmp(name, made, fixed) : !starts_with(name, "__");
}

/* Returns why the label @name is always empty for @rule, or NULL if it may be set. */
static const char *why_unset(const struct targeting *settings, const struct relabel_rule *rule,
			     const char *name)
{
	for (const struct relabel_rule *earlier = settings->rules.at; earlier < rule; earlier++) {
		if (may_set(earlier, name))
			return NULL;
	}
	if (pairs_get(&settings->labels, name))
		return NULL;
	if (is_among(name, from_sidecar))
		return settings->kubernetes.pods_directory
			       ? NULL
			       : "it comes from the sidecar; set kubernetes.pods_dir";
	if (is_among(name, from_node) || process_meta_includes(name) || relabel_is_default(name))
		return NULL;
	return "see what rules can read with: pyroprof status --targets --json";
}

/* Returns what is wrong with @rule's regex, or NULL. */
static const char *why_unmatched(const struct relabel_rule *rule)
{
	bool of_name = relabel_has_source(rule, PROFILE_LABEL_PROCESS) ||
		       relabel_has_source(rule, PROFILE_LABEL_THREAD) ||
		       relabel_has_source(rule, META_COMM);
	const char *regex = rule->regex ?: "";

	if (rule->action == ACTION_LABELDROP &&
	    pattern_matches(rule->pattern, PROFILE_LABEL_PROCESS))
		return "labeldrop leaves comm on the samples (replace it with a fixed text)";
	if (rule->action == ACTION_LABELDROP &&
	    pattern_matches(rule->pattern, PROFILE_LABEL_THREAD))
		return "labeldrop leaves thread_name on the samples (replace it with a fixed text)";
	if (rule->source_labels.len != 1)
		return NULL;
	if (of_name && made_of(regex, LABEL_LETTERS "-.:/|")) {
		for (const char *at = regex; *at; at += strcspn(at, "|"), at += *at == '|') {
			if (strcspn(at, "|") >= COMM_SIZE)
				return "the kernel cuts a name to 15 bytes, so a longer one never matches (cut it too, or use __meta_process_exe)";
		}
	}
	if (relabel_has_source(rule, META_CGROUP_PATH) && strstr(regex, "0::"))
		return META_CGROUP_PATH
			" is a bare path, such as /system.slice/cron.service (remove 0::)";
	return NULL;
}

void rule_warnings_log(const struct targeting *settings, const char *config_path)
{
	vec_for_each(rule, &settings->rules) {
		const char *cause = why_unmatched(rule);

		if (cause)
			log_warning("%s, line %zu: %s", config_path, rule->line, cause);
		vec_for_each(name, &rule->source_labels) {
			cause = why_unset(settings, rule, *name);
			if (cause)
				log_warning(
					"%s, line %zu: nothing sets the label %s, so the rule sees it as empty (%s)",
					config_path, rule->line, *name, cause);
		}
	}
}
