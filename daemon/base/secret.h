/* SPDX-License-Identifier: Apache-2.0 */
/* Tokens and passwords, given in the config or in a file of their own. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/log.h"

/* At most one is set. A file is read each time that the secret is used. */
struct secret {
	const char *text, *file;
};

/*
 * Gives the secret as it is now, in @arena, or NULL if none is set. A file's byte-order mark and
 * the blanks and line ends around its text are left out.
 */
int secret_read(struct secret secret, struct arena *arena, const char **text, struct error *error);

/* Checks that the config key @key is set in only one way, and that its file can be read. */
int secret_check(const char *key, struct secret secret, struct error *error);
