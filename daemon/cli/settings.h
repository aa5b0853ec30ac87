/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The options that several subcommands share. Most stand for keys of the config, so the structure
 * that such a subcommand parses into must begin with a struct config_source. Main thread.
 */
#pragma once

#include "base/options.h"
#include "config/config.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Ends the row of an option that stands for the config key @name. See struct override. */
#define SETTING(name) .take = take_setting, .key = (name)

/* Ends the row of an option that sets the enum profile_type @field. */
#define SETS_TYPE(field) .offset = offsetof(OWNER, field), .take = take_type

extern const struct option_row state_options[], sink_options[], sampling_options[];

int take_setting(const struct option_use *use, struct error *error);

/* For a row's @suggest. Each result lasts until the next call of either. */
const char *suggest_sampled_types(void);
const char *suggest_all_types(void);

/* Accepts only the types that the row's @suggest gives. */
int take_type(const struct option_use *use, struct error *error);

/* Likewise, for an event as it is given to `record`, or for the name that it has in profiles. */
int take_event_type(const struct option_use *use, struct error *error);

#define EVENT_HELP \
	"such as cycles, tracepoint:GROUP:NAME, kprobe:FUNCTION, uprobe:FILE:FUNCTION or usdt:FILE:PROVIDER:NAME"
#define EVENT_SUGGESTIONS \
	"cycles instructions cache-misses context-switches page-faults tracepoint: kprobe: uprobe: usdt:"

/* Like config_load(), but a failure is logged, and sets *@status to the exit status. */
struct config *settings_load(const struct config_source *source, int *status);

/* Returns -1 unless @path is a directory of a cgroup hierarchy, of either version. */
int cgroup_open(const char *path);

/*
 * Sets the scope of @source from -p or --cgroup, if one was given. The caller closes its cgroup_fd.
 * Logs an error, and returns false, if there is no such target.
 */
bool target_select(struct source_config *source, uint64_t pid, const char *cgroup);
