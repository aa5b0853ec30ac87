/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the YAML config file, by the tables of keys. The main thread. */
#pragma once

#include "config/config.h"

/* Applies the file at @config->path. With @only_paths, nothing but state_dir is read. */
int document_apply(struct config *config, bool only_paths, struct error *error);
