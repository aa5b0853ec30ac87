/* SPDX-License-Identifier: Apache-2.0 */
/* pyroprof record: samples for a while, and writes one profile. Main thread. */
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
	enum profile_type type;
	struct targeting targeting;
	bool has_budget;
	const char *output_path, *cgroup;
	struct view_options view;
	uint64_t duration_ns, pid, memory_limit;
	bool all;
	struct debuginfod_settings servers;
	struct arena arena; /* for the strings in @servers */
	char **command; /* or NULL */

	struct launch launch;
	int signals;
	int stop_signal; /* to pass on to the command; 0 if the terminal sent it one too */
	bool timed_out, target_ended;
	struct placement placement;
	bool warned_of_cpus; /* that the target runs on CPUs that are left out */
};

/* Whether COMMAND is the target, and does not only set the duration. */
static inline bool profiles_command(const struct record *record)
{
	return record->command && !record->pid && !record->cgroup && !record->all;
}

/* Fills @record from the command line. Returns PROCEED, or an exit status. */
int record_parse(struct record *record, int argc, char **argv);
