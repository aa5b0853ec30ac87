// SPDX-License-Identifier: Apache-2.0
/* Lists the targets as JSON, for `pyroprof status --targets`. */
#include "target/targets.h"

#include "base/text.h"

static json_t *as_object(const pair_list *pairs)
{
	json_t *object = json_object();

	vec_for_each(pair, pairs)
		json_object_set_new(object, pair->name, json_string(pair->value));
	return object;
}

static json_t *rule_to_json(const struct targets *targets, const struct relabel_rule *rule)
{
	if (!rule)
		return json_null();
	return json_pack("{sI sI ss so}", "rule",
			 (json_int_t)1 + (rule - targets->relabel_context.settings->rules.at),
			 "line", (json_int_t)rule->line, "action",
			 relabel_action_names[rule->action], "regex",
			 text_json(rule->regex ?: "(.*)"));
}

static json_t *counts_to_json(const struct cgroup *cgroup)
{
	if (!cgroup || !cgroup->id)
		return json_null();
	return json_pack("{sI sI}", "copied", (json_int_t)cgroup->state.copied, "skipped",
			 (json_int_t)cgroup->state.skipped);
}

static const char *state_of(const struct target *target)
{
	if (target_is_withheld(target))
		return "withheld";
	if (!target->relabeled.divisor)
		return "dropped";
	return target->overflowed ? "folded" : "profiled";
}

static json_t *target_to_json(struct targets *targets, struct target *target)
{
	const struct relabel_result *relabeled = &target->relabeled;
	const struct cgroup *cgroup = target->cgroup;
	pair_list meta = { 0 }, labels = { 0 }, scrapes = { 0 };
	char types[TYPES_TEXT_SIZE];
	struct arena arena = { 0 };
	const char *process;
	json_t *json;

	targets_relabel(targets, target);
	process = target_meta_labels(target, &meta);
	relabel_add_defaults(&targets->relabel_context, &meta, process, &arena);
	pairs_unpack(&labels, &relabeled->labels);
	pairs_unpack(&scrapes, &relabeled->scrapes);
	json = json_pack("{so so ss so sf sI so so so ss so}", "cgroup",
			 text_json(cgroup ? cgroup->path : NULL), "process",
			 text_json(target->key.comm), "state", state_of(target), "dropped_by",
			 rule_to_json(targets, relabeled->dropped_by), "frequency",
			 relabeled->divisor ? (double)NS_PER_SEC /
						      (double)(targets->relabel_context.period_ns *
							       relabeled->divisor)
					    : 0,
			 "samples", (json_int_t)target->samples, "module", counts_to_json(cgroup),
			 "labels", as_object(&labels), "discovered", as_object(&meta), "types",
			 types_list(relabeled->types, types), "scrapes", as_object(&scrapes));
	vec_free(&scrapes);
	vec_free(&meta);
	vec_free(&labels);
	arena_free(&arena);
	return json;
}

int targets_compare(const void *left, const void *right)
{
	const struct target *a = *(struct target *const *)left, *b = *(struct target *const *)right;

	return strcmp(a->cgroup ? a->cgroup->path : "", b->cgroup ? b->cgroup->path : "")
		       ?: strcmp(a->key.comm, b->key.comm) ?: strcmp(a->key.thread, b->key.thread);
}

json_t *targets_list(struct targets *targets)
{
	VEC(struct target *) all = { 0 };
	json_t *list = json_array();
	struct target *target;

	cgroups_poll(&targets->cgroups);
	table_for_each(target, &targets->by_key) {
		if (!target_is_pending(target))
			vec_push(&all, target);
	}
	vec_sort(&all, targets_compare);
	vec_for_each(at, &all)
		json_array_append_new(list, target_to_json(targets, *at));
	vec_free(&all);
	return list;
}
