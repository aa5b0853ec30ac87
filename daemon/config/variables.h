/* SPDX-License-Identifier: Apache-2.0 */
/* Environment variables in the config file's values. The main thread. */
#pragma once

#include "schema/schema.h"

/* Returns @text with ${NAME} and ${NAME:-default} replaced, or NULL on failure. */
const char *variables_expand(struct loading *loading, const char *text);
