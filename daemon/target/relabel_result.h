/* SPDX-License-Identifier: Apache-2.0 */
/* From a target's facts to its labels and rate: the defaults, then the rules. Any thread. */
#pragma once

#include "target/settings.h"

/* What holds for every target. */
struct relabel_context {
	const struct targeting *settings;
	const char *host, *source;
	uint64_t period_ns;
	type_set types, usual_types; /* those that are on, and those that need no rule */
	bool by_process; /* a process names its service, whatever cgroup it is in */
};

struct relabel_result {
	packed_pairs labels;
	type_set types; /* that the source is to give */
	packed_pairs scrapes; /* a URL for each type that its own endpoint gives, by name */
	packed_pairs replaced_by; /* the same, for those of @types that count only if it fails */
	uint32_t divisor; /* it is sampled at one tick in this many; 0 if it is dropped */
	const struct relabel_rule *dropped_by; /* NULL if it only has no profile type */
};

/* Adds the default labels to @meta. @process names the service if nothing else does. */
void relabel_add_defaults(const struct relabel_context *relabel_context, pair_list *meta,
			  const char *process, struct arena *arena);

/* Whether it adds @label to some targets. */
bool relabel_is_default(const char *label);

/* Does that, applies the rules to @meta, and replaces @relabeled. */
void relabel_target(const struct relabel_context *relabel_context, pair_list *meta,
		    const char *process, struct relabel_result *relabeled);

/* Replaces @labels with those of samples that are no one target's. @own go over the defaults. */
void relabel_ownerless(const struct relabel_context *relabel_context, const char *service,
		       const pair_list *own, packed_pairs *labels);

/* Refuses a rule that sets a rate or a type that cannot be had. */
int relabel_check_choices(const struct relabel_rule *rule, uint64_t frequency, type_set types,
			  struct error *error);

void relabel_result_free(struct relabel_result *relabeled);
