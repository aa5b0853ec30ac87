// SPDX-License-Identifier: Apache-2.0
#include "schema/schema.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>
#include <unistr.h>

#include "base/cpus.h"
#include "base/text.h"
#include "base/url.h"
#include "model/types.h"
#include "target/relabel.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NAME_LENGTH_MAX 64
#define VALUE_SIZE_MAX (16 * KIB)
#define PAIRS_MAX 64

/* Returns the first key at or after @key, following the link to a base table, or NULL. */
static const struct key *key_at(const struct key *key)
{
	while (key && !key->name)
		key = key->keys;
	return key;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): @key is a name to declare. */
#define for_each_key(key, keys) \
	for (const struct key *key = key_at(keys); (key); (key) = key_at((key) + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

const struct key *schema_find(const struct key *keys, const char *name)
{
	for_each_key(key, keys) {
		if (!strcmp(key->name, name))
			return key;
	}
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as the sections do. */
void schema_free(const struct key *keys, void *object)
{
	for_each_key(key, keys) {
		void *field = (char *)object + key->offset;

		if (key->kind == KEY_SECTION)
			schema_free(key->keys, field);
		else if (key->kind == KEY_PATHS || key->kind == KEY_TEXTS || key->kind == KEY_URLS)
			vec_free((text_list *)field);
		else if (key_takes_pairs(key))
			vec_free((pair_list *)field);
	}
}

void schema_suggest(const struct key *keys, const char *name, struct suggestion *best)
{
	for_each_key(key, keys) {
		/* A substring ranks higher: "token" is far from bearer_token, yet means it. */
		bool part = strlen(name) > 3 && strstr(key->name, name);
		size_t distance = text_distance(name, key->name) * (part ? 1 : 4);

		if (!best->name || distance < best->distance)
			*best = (struct suggestion){ key->name, distance };
	}
}

static int check_text(struct loading *loading, const char *what, const char *text)
{
	if (strlen(text) > VALUE_SIZE_MAX)
		return fail(loading->error, "%s is over the limit of %zu bytes", what,
			    VALUE_SIZE_MAX);
	for (; *text; text++) {
		if (iscntrl((uint8_t)*text))
			return fail(
				loading->error,
				"%s holds a line break or another control character (remove it)",
				what);
	}
	return 0;
}

static int check_unit(struct loading *loading, const struct key *key, const char *what,
		      const char *text)
{
	uint64_t number = made_of(text, DIGITS) ? strtoull(text, NULL, 10) : 0;
	bool is_size = key->kind == KEY_SIZE;

	if (!number || number >= key->min_unitless)
		return 0;
	return fail(loading->error,
		    "%s has no unit, and would be read as %s %s (write one, as in %s%s)", what,
		    text, is_size ? "bytes" : "seconds", text, is_size ? "M" : "s; or m, h or d");
}

static int set_flag(struct loading *loading, bool *flag, const char *what, const char *text)
{
	*flag = !strcasecmp(text, "true") || !strcasecmp(text, "yes") || !strcasecmp(text, "on");
	if (*flag || !strcasecmp(text, "false") || !strcasecmp(text, "no") ||
	    !strcasecmp(text, "off"))
		return 0;
	return fail(loading->error, "%s takes true or false, not '%s'", what, text);
}

static const char *keep_path(struct loading *loading, const char *path)
{
	struct arena *arena = loading->arena;

	path = parse_path(path, arena);
	if (*path == '/' || !loading->directory)
		return arena_text(arena, path);
	return arena_adopt(arena, xasprintf("%s/%s", loading->directory, path));
}

/* White space around a pasted token, or from $(cat FILE), is never part of the value. */
static const char *keep_trimmed(struct loading *loading, const char *text)
{
	char *copy = arena_text(loading->arena, text + strspn(text, " \t\r\n"));

	for (size_t end = strlen(copy); end && isspace((uint8_t)copy[end - 1]);)
		copy[--end] = '\0';
	return copy;
}

int schema_set(struct loading *loading, const struct key *key, void *object, const char *what,
	       const char *text)
{
	bool verbatim = key->kind == KEY_VERBATIM || key->kind == KEY_TEMPLATE;
	void *field = (char *)object + key->offset;

	text = verbatim ? arena_text(loading->arena, text) : keep_trimmed(loading, text);
	if (!*text && !verbatim)
		return fail(loading->error, "%s is empty (give it a value, or leave it out)", what);
	if (check_text(loading, what, text) || check_unit(loading, key, what, text))
		return -1;
	switch (key->kind) {
	case KEY_NUMBER:
		return parse_number(what, text, key->range, field, loading->error);
	case KEY_MILLICORES:
		return parse_millicores(what, text, key->range, field, loading->error);
	case KEY_SIZE:
		return parse_size(what, text, key->range, field, loading->error);
	case KEY_DURATION:
		return parse_duration(what, text, key->range, field, loading->error);
	case KEY_FLAG:
		return set_flag(loading, field, what, text);
	case KEY_CHOICE:
		return parse_choice(what, text, key->choices, field, loading->error);
	case KEY_PATHS:
		vec_push((text_list *)field, keep_path(loading, text));
		return 0;
	case KEY_TEXTS:
		vec_push((text_list *)field, text);
		return 0;
	case KEY_URLS:
		return url_add_servers(what, (char *)text, field, loading->error);
	case KEY_TYPES:
		return types_read(what, text, key->range.max, field, loading->error);
	case KEY_CPUS:
		return cpus_choose(what, text, field, loading->error);
	case KEY_NAME:
		if (!made_of(text, ALPHANUMERIC "-_") || strlen(text) > NAME_LENGTH_MAX)
			return fail(loading->error, "%s takes up to %d letters, digits, - and _",
				    what, NAME_LENGTH_MAX);
		break;
	case KEY_URL:
		if (url_check(what, text, loading->error))
			return -1;
		break;
	default:
		break;
	}
	*(const char **)field = key->kind == KEY_PATH ? keep_path(loading, text) : text;
	return 0;
}

static int check_label(struct loading *loading, const char *name, const char *text)
{
	if (!label_name_is_valid(name) ||
	    (starts_with(name, "__") && strcmp(name, "__name__") != 0))
		return fail(loading->error, "'%s' is no label name (%s)", name,
			    "use letters, digits, _ and ., and start with neither a digit nor __");
	if (strlen(text) > PAIR_VALUE_MAX || u8_check((const uint8_t *)text, strlen(text)))
		return fail(loading->error, "label %s takes up to %d bytes of UTF-8", name,
			    PAIR_VALUE_MAX);
	return 0;
}

int schema_set_pair(struct loading *loading, const struct key *key, void *object, const char *name,
		    const char *text)
{
	pair_list *pairs = (void *)((char *)object + key->offset);

	text = keep_trimmed(loading, text);
	if (key->kind == KEY_LABELS && check_label(loading, name, text))
		return -1;
	/* The message omits @name, which may be a whole header with its secret. */
	if (!made_of(name, ALPHANUMERIC "!#$%&'*+-.^_`|~"))
		return fail(loading->error,
			    "a header's name has a blank, a colon or another separator in it");
	if (pairs->len == PAIRS_MAX)
		return fail(loading->error, "%s is over the limit of %d entries", key->name,
			    PAIRS_MAX);
	if (key->kind == KEY_HEADER_FILES && *text)
		text = keep_path(loading, text);
	pairs_set(pairs, arena_text(loading->arena, name), text);
	return check_text(loading, name, text);
}

int schema_check_file(const char *key, const char *path, struct error *error)
{
	return path && access(path, R_OK) ? fail(error, "cannot read its %s, %s: %m", key, path)
					  : 0;
}
