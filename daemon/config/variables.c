// SPDX-License-Identifier: Apache-2.0
/* Environment variables in the config file's values. */
#include <stdio.h>

#include "config/load.h"
#include "target/pattern.h"

#define VARIABLE_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define EXPANDED_MAX (64 * KIB)

typedef VEC(char) text_vec;

/* Expands the variable at @at, just after "${". Returns what follows its "}", or NULL. */
static const char *expand_one(struct loading *loading, text_vec *out, const char *at)
{
	struct error *error = loading->error;
	int length = (int)strspn(at, VARIABLE_LETTERS);
	const char *end = strchr(at, '}'), *value;
	bool has_default = starts_with(at + length, ":-");
	char name[256];

	if (!length || !end || (end != at + length && !has_default)) {
		fail(error,
		     "${ starts neither ${NAME} nor ${NAME:-default} (for ${ itself, write $${)");
		return NULL;
	}
	snprintf(name, sizeof(name), "%.*s", length, at);
	value = getenv(name);
	if (!has_default && loading->pattern && pattern_has_group(loading->pattern, name)) {
		vec_append(out, at - 2, length + 3);
	} else if (has_default && (!value || !*value)) {
		vec_append(out, at + length + 2, end - (at + length + 2));
	} else if (value) {
		for (; *value; value++)
			vec_append(out, ((char[]){ *value, '$' }),
				   1 + (*value == '$' && loading->pattern));
	} else {
		fail(error, "the variable %s is not set (set it, or write ${%s:-default})", name,
		     name);
		return NULL;
	}
	return end + 1;
}

const char *variables_expand(struct loading *loading, const char *text)
{
	text_vec out = { 0 };

	if (!strstr(text, "${"))
		return text;
	while (text && *text && out.len <= EXPANDED_MAX) {
		if (starts_with(text, "${")) {
			text = expand_one(loading, &out, text + 2);
		} else {
			vec_push(&out, *text);
			text += starts_with(text, "$${") ? 2 : 1;
		}
	}
	vec_push(&out, '\0');
	if (text && *text)
		fail(loading->error, "a value is over the limit of %zu bytes", EXPANDED_MAX);
	text = text && !*text ? arena_text(loading->arena, out.at) : NULL;
	vec_free(&out);
	return text;
}
