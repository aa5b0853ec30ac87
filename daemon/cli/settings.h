/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The options that several subcommands share. Most stand for keys of the config, so the structure
 * that such a subcommand parses into begins with a struct config_source.
 */
#pragma once

#include "base/options.h"
#include "config/config.h"

/* Ends the row of an option that stands for the config key @name. See struct override. */
#define SETTING(name) .take = take_setting, .key = (name)

/* Ends the row of an option that sets the enum profile_type @field. */
#define SETS_TYPE(field) .offset = offsetof(OWNER, field), .take = take_type

extern const struct option_row state_options[], sink_options[], sampling_options[];

int take_setting(const struct option_use *use, struct error *error);

/* It takes only the types that the row suggests. */
int take_type(const struct option_use *use, struct error *error);

/* Reports a failure, and sets *@status for it. */
struct config *settings_load(const struct config_source *source, int *status);

#define SAMPLED_TYPE_NAMES "cpu block mutex runqueue faults heap"
