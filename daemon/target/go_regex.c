// SPDX-License-Identifier: Apache-2.0
#include "target/go_regex.h"

#include <unictype.h>

/* The length of the text from @at through the first @end, or of all of it if there is none. */
static size_t length_through(const char *at, const char *end)
{
	const char *found = strstr(at, end);

	return found ? (size_t)(found - at) + strlen(end) : strlen(at);
}

static bool is_property(const char *at)
{
	return starts_with(at, "\\p") || starts_with(at, "\\P");
}

static bool is_posix_class(const char *at)
{
	return starts_with(at, "[:") && strstr(at, ":]");
}

/* Whether the token is a character class, and so cannot start a range. */
static bool is_class(const char *at)
{
	return is_posix_class(at) || (at[0] == '\\' && at[1] && strchr("dDsSwWpP", at[1]));
}

static size_t token_length(const char *at, bool in_brackets)
{
	if (starts_with(at, "\\Q"))
		return length_through(at, "\\E");
	if (is_property(at))
		return at[2] == '{' ? length_through(at, "}") : strnlen(at, 3);
	if (*at == '\\')
		return strnlen(at, 2);
	if (in_brackets)
		return is_posix_class(at) ? length_through(at, ":]") : 1;
	/* A ] that comes first in brackets is a plain character. */
	if (*at == '[')
		return starts_with(at, "[^]") ? 3 : at[1] == ']' || at[1] == '^' ? 2 : 1;
	return 1;
}

/* PCRE2 knows \p{L}, but not \p{Letter}. Frees @token if it returns another. */
static char *shorten_category(char *token)
{
	int start = starts_with(token + 2, "{^") ? 4 : 3;
	char *name, *shortened = token;
	const char *brief;

	if (token[2] != '{' || !ends_with(token, "}"))
		return token;
	name = xasprintf("%.*s", (int)strlen(token) - start - 1, token + start);
	brief = uc_general_category_name(uc_general_category_byname(name));
	if (brief) {
		shortened = xasprintf("%.*s%s}", start, token, strcmp(brief, "LC") ? brief : "L&");
		free(token);
	}
	free(name);
	return shortened;
}

static void emit(struct go_regex *to, const char *bytes, size_t size, size_t offset)
{
	vec_append(&to->text, bytes, size);
	while (size--)
		vec_push(&to->offsets, offset);
}

struct go_regex go_regex_translate(const char *regex)
{
	struct go_regex translated = { 0 };
	bool in_brackets = false, after_class = false;

	for (const char *at = regex; *at;) {
		size_t length = token_length(at, in_brackets);
		char *token = xasprintf("%.*s", (int)length, at);

		if (is_property(token))
			token = shorten_category(token);
		/* Go takes the dash in [\w-.] as itself, where PCRE2 sees a bad range. */
		if (after_class && *at == '-')
			emit(&translated, "\\", 1, at - regex);
		emit(&translated, token, strlen(token), at - regex);
		free(token);
		after_class = in_brackets && is_class(at);
		in_brackets = in_brackets ? *at != ']' : *at == '[';
		at += length;
	}
	emit(&translated, "", 1, strlen(regex));
	return translated;
}

void go_regex_free(struct go_regex *translated)
{
	vec_free(&translated->text);
	vec_free(&translated->offsets);
}
