/* SPDX-License-Identifier: Apache-2.0 */
/* Reading secrets. Any thread. */
#pragma once

#include "config/config.h"

/*
 * Gives the secret as it is now, in @arena, or NULL if none is set. A file's byte-order mark and
 * the blanks and line ends around its text are left out.
 */
int secret_read(struct secret secret, struct arena *arena, const char **text, struct error *error);
