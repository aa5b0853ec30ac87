/* SPDX-License-Identifier: Apache-2.0 */
/* pyroprof record: samples for a while, and writes a profile of each type. Main thread. */
#pragma once

#include "cli/launch.h"
#include "cli/settings.h"
#include "collect/collector.h"
#include "report/output.h"
#include "source/placement.h"
#include "symbolize/debuginfod.h"

struct record {
	struct config_source flags;
	struct config *config; /* made from @flags */
	struct source_config source;
	struct targeting targeting;
	bool has_budget, has_event_budget, lists_events;
	const char *output_path, *cgroup, *name, *unit;
	struct view_options view;
	uint64_t duration_ns, pid, memory_limit;
	bool all, without_idle;
	type_set types;
	struct debuginfod_settings servers;
	struct arena arena; /* for the strings in @servers */
	char **command; /* or NULL */

	struct {
		char *path; /* NULL for the table */
		struct output *output;
	} results[TYPE_COUNT];
	char *title;
	struct launch launch;
	int signals;
	int stop_signal; /* to pass on to the command; 0 if the terminal sent it one too */
	bool timed_out, target_ended;
	struct placement placement;
	bool warned_of_cpus; /* that the target runs on CPUs that are left out */
};

/* How many options name a target, other than the whole host. */
static inline int named_targets(const struct record *record)
{
	return !!record->pid + !!record->cgroup + !!record->name + !!record->unit;
}

static inline bool has_several_types(const struct record *record)
{
	return record->types & (record->types - 1);
}

/* Whether COMMAND is the target, and does not only set the duration. */
static inline bool profiles_command(const struct record *record)
{
	return record->command && !named_targets(record) && !record->all;
}

/* Fills @record from the command line. Returns PROCEED, or an exit status. */
int record_parse(struct record *record, int argc, char **argv);

/* The value of --sample-type if @type has it, or else NULL. */
const char *record_sample_type(const struct record *record, enum profile_type type);
