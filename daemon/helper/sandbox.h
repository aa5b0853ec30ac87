/* SPDX-License-Identifier: Apache-2.0 */
/* Runs a parser of foreign files in a child with no privileges and hard limits. Helper only. */
#pragma once

#include "base/log.h"

/* Returns 0, or -1 with @error set. It may also succeed and leave a warning in @error. */
typedef int sandboxed(void *state, struct error *error);

/*
 * Calls @function on a copy of @state, which may point into the caller's memory. Only the first
 * @result_size bytes of the copy come back, and they are not to be trusted.
 */
int sandbox_run(sandboxed *function, void *state, size_t result_size, struct error *error);
