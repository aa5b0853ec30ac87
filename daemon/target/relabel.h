/* SPDX-License-Identifier: Apache-2.0 */
/* Relabel rules, with Prometheus's meaning. Any thread. */
#pragma once

#include "base/pairs.h"
#include "target/pattern.h"

enum relabel_action {
	ACTION_REPLACE,
	ACTION_KEEP,
	ACTION_DROP,
	ACTION_KEEPEQUAL,
	ACTION_DROPEQUAL,
	ACTION_LOWERCASE,
	ACTION_UPPERCASE,
	ACTION_HASHMOD,
	ACTION_LABELMAP,
	ACTION_LABELDROP,
	ACTION_LABELKEEP,
};

/* A string that the config does not set is NULL. relabel_prepare() fills in some defaults. */
struct relabel_rule {
	uint64_t action, modulus;
	text_list source_labels;
	const char *separator, *regex, *target_label, *replacement;
	struct pattern *pattern;
	size_t line; /* in the config */
};

typedef VEC(struct relabel_rule) relabel_rules;

extern const char *const relabel_action_names[];

/*
 * A placeholder, compared by address, for a value that differs among a cgroup's processes. A label
 * that is made from it gets the placeholder too, and no rule drops a target because of it.
 */
extern const char relabel_varies[];

/* Checks @rule, fills in its defaults, and compiles it. */
int relabel_prepare(struct relabel_rule *rule, struct error *error);
void relabel_free(relabel_rules *rules);

bool relabel_may_drop(const relabel_rules *rules);
bool relabel_has_source(const struct relabel_rule *rule, const char *name);
bool relabel_reads(const relabel_rules *rules, const char *name);

/* Returns the rule that dropped the target, or NULL. New texts go in @arena. */
const struct relabel_rule *relabel_apply(const relabel_rules *rules, pair_list *labels,
					 struct arena *arena);

bool label_name_is_valid(const char *name);
