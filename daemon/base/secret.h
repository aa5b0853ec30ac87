/* SPDX-License-Identifier: Apache-2.0 */
/* Tokens and passwords, given in the config or in a file of their own. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/log.h"

/* At most one field is set. The file is read again each time that the secret is used. */
struct secret {
	const char *text, *file;
};

/*
 * Sets @text to the secret's current value, or to NULL if none is set. A file's text is copied to
 * @arena, without a byte-order mark or surrounding white space.
 */
int secret_read(struct secret secret, struct arena *arena, const char **text, struct error *error);

/* Checks that the config key @key is set in only one way, and that its file can be read. */
int secret_check(const char *key, struct secret secret, struct error *error);

/* Compares in a time that does not depend on where the two differ. @secret is not empty. */
bool secret_matches(const char *offered, const char *secret);
