/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of config_load(), which only config/ may call, on the main thread. */
#pragma once

#include <yaml.h>

#include "config/config.h"

/* In keys.c. Each kind of sink has its own table. */
extern const struct key config_keys[], rule_keys[], endpoint_keys[];

/* Applies the YAML file at @config->path. With @only_paths, only state_dir is read. */
int document_apply(struct config *config, bool only_paths, struct error *error);

/*
 * Replaces each YAML merge key, <<, with the entries of the maps that it names. A map's own keys
 * win, and then those of the first map named. A failure sets *@line, which counts from 0.
 */
int merge_keys_resolve(yaml_document_t *document, size_t *line, struct error *error);

/* Returns @text with ${NAME} and ${NAME:-default} replaced, or NULL on failure. */
const char *variables_expand(struct loading *loading, const char *text);

/* Applies the command line's flags, and adds the default sink if the config still has none. */
int overrides_apply(struct config *config, const struct config_source *source, struct error *error);
