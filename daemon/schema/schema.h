/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tables of config keys, and the parsing of a key's value from a file, a flag or the environment.
 * Each table is kept beside the structure that it fills. Main thread.
 */
#pragma once

#include "base/pairs.h"
#include "base/parse.h"

#define MINUTE_NS (60 * NS_PER_SEC)
#define DISK_SIZE_MAX ((uint64_t)MIB << 24)

enum key_kind {
	KEY_NUMBER,
	KEY_MILLICORES,
	KEY_SIZE,
	KEY_DURATION,
	KEY_FLAG,
	KEY_CHOICE,
	KEY_TEXT, /* one line; never shown in a message, since it may be secret */
	KEY_NAME,
	KEY_PATH,
	KEY_URL,
	KEY_VERBATIM, /* may be empty, or have blanks around it */
	KEY_TEMPLATE, /* likewise; its ${NAME} is expanded only once the rule's regex is known */

	/* These hold many values. */
	KEY_PATHS,
	KEY_TEXTS,
	KEY_URLS, /* a value may be several, with blanks between them */
	KEY_TYPES, /* range.max is the set of types to choose from */
	KEY_CPUS,
	KEY_LABELS,
	KEY_HEADERS,
	KEY_HEADER_FILES,
	KEY_SECTION,
	KEY_SINKS,
	KEY_RULES,
	KEY_ENDPOINTS,
};

struct key {
	const char *name;
	size_t offset;
	enum key_kind kind;
	struct range range;
	uint64_t min_unitless; /* a smaller number with no unit, other than 0, is refused */
	const char *const *choices; /* indexed by value, NULL at the end; "" cannot be chosen */
	const struct key *keys; /* of a section */
};

/* Begins the row for @field of the structure that the macro OWNER names. */
#define KEY(key, field, type) .name = (key), .offset = offsetof(OWNER, field), .kind = KEY_##type

/* Ends a table, in place of { 0 }, whose structure begins with that of the table @base. */
#define KEYS_EXTEND(base) .keys = (base)

/* What is needed to parse values while one config loads. */
struct loading {
	struct arena *arena; /* holds the texts, for as long as the config lasts */
	const char *directory; /* the base of relative paths; NULL for the current directory */
	struct error *error;
	const struct pattern *pattern; /* a regex whose group names are not variables; or NULL */
};

/* The known key that is nearest to a misspelt one. Zero it before the first search. */
struct suggestion {
	const char *name;
	size_t distance;
};

static inline bool key_takes_pairs(const struct key *key)
{
	return key->kind == KEY_LABELS || key->kind == KEY_HEADERS || key->kind == KEY_HEADER_FILES;
}

const struct key *schema_find(const struct key *keys, const char *name);

/* Keeps in @best the key that the unknown @name is most likely a typo for. */
void schema_suggest(const struct key *keys, const char *name, struct suggestion *best);

/* Sets @key of @object, or adds to it if it is a list. Errors start with @what. */
int schema_set(struct loading *loading, const struct key *key, void *object, const char *what,
	       const char *text);

/* Adds to a key that maps names to texts. */
int schema_set_pair(struct loading *loading, const struct key *key, void *object, const char *name,
		    const char *text);

/* Fails if @path, the value of @key, cannot be read. A NULL @path passes. */
int schema_check_file(const char *key, const char *path, struct error *error);

/* Frees @object's lists of texts and of pairs. */
void schema_free(const struct key *keys, void *object);
