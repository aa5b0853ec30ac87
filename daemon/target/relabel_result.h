/* SPDX-License-Identifier: Apache-2.0 */
/* Turns meta labels into a target's labels and rate: the defaults, then the rules. Any thread. */
#pragma once

#include "target/settings.h"

/* The inputs that all targets share. */
struct relabel_context {
	const struct targeting *settings;
	const char *host, *source;
	uint64_t period_ns;
	type_set types, usual_types; /* the enabled types, and those that need no rule */
	bool by_process; /* a process names its service, whatever cgroup it is in */
};

struct relabel_result {
	packed_pairs labels;
	type_set types; /* the types to sample */
	type_set dumped_types; /* those to read from a runtime's memory, which needs no rule */
	packed_pairs scrapes; /* the URL of each type to scrape, by the type's name */
	packed_pairs replaced_by; /* likewise, for scrapes that replace samples if they succeed */
	uint32_t divisor; /* it is sampled at one tick in this many; 0 if it is dropped */
	const struct relabel_rule *dropped_by; /* NULL if no rule dropped it */
};

/* Adds the default labels to @meta. @process names the service if nothing else does. */
void relabel_add_defaults(const struct relabel_context *context, pair_list *meta,
			  const char *process, struct arena *arena);

/* Whether relabel_add_defaults() gives some targets @label. */
bool relabel_is_default(const char *label);

/* Adds the defaults to @meta, applies the rules to it, and overwrites @relabeled. */
void relabel_target(const struct relabel_context *context, pair_list *meta, const char *process,
		    struct relabel_result *relabeled);

/* Sets @labels for samples that belong to no target. @own override the defaults. */
void relabel_ownerless(const struct relabel_context *context, const char *service,
		       const pair_list *own, packed_pairs *labels);

/* Fails if @rule sets a rate above @frequency, or a type that is not available. */
int relabel_check_choices(const struct relabel_rule *rule, uint64_t frequency, type_set types,
			  struct error *error);

/* Warns of valid rules that cannot match what their author meant. It is in rule_warnings.c. */
void rule_warnings_log(const struct targeting *settings, const char *config_path);

void relabel_result_free(struct relabel_result *relabeled);
