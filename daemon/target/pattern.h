/* SPDX-License-Identifier: Apache-2.0 */
/* Regular expressions in Go's syntax that match a whole text, run by PCRE2. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/log.h"

struct pattern;

/* Returns NULL on failure. */
struct pattern *pattern_compile(const char *regex, struct error *error);
void pattern_free(struct pattern *pattern);

/* @name may be a number. */
bool pattern_has_group(const struct pattern *pattern, const char *name);

bool pattern_matches(const struct pattern *pattern, const char *text);

/* @template with $1, ${1}, $name, ${name} and $$ replaced, or NULL if @text does not match. */
const char *pattern_expand(const struct pattern *pattern, const char *text, const char *template,
			   struct arena *arena);
