/* SPDX-License-Identifier: Apache-2.0 */
/* Applies the command line's flags over the config file. The main thread. */
#pragma once

#include "config/config.h"

/* Also adds a default sink to a config that then has none. */
int overrides_apply(struct config *config, const struct config_source *source, struct error *error);
