/* SPDX-License-Identifier: Apache-2.0 */
/* The keys of the config file, other than a sink's own. */
#pragma once

#include "schema/schema.h"

extern const struct key config_keys[], rule_keys[], endpoint_keys[];
extern const char *const source_names[];
