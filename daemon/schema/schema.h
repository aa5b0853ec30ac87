/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Tables of config keys, and how a text from a file, a flag or the environment becomes a key's
 * value. Each table is kept beside the structure that it fills. The main thread.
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
	KEY_TEXT, /* on one line, and never repeated in a message */
	KEY_NAME,
	KEY_PATH,
	KEY_URL,
	KEY_VERBATIM, /* may be empty, or have blanks around it */
	KEY_TEMPLATE, /* the same, and its variables wait for the rule's regex */

	/* These hold many values. */
	KEY_PATHS,
	KEY_TEXTS,
	KEY_URLS, /* a value may be several, with blanks between them */
	KEY_TYPES, /* its range's maximum is the set to choose from */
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
	uint64_t min_unitless; /* a smaller number, other than 0, surely lacks its unit */
	const char *const *choices; /* by value, and then NULL; "" for one that cannot be chosen */
	const struct key *keys; /* of a section */
};

/* Begins the row for @field of the structure that the macro OWNER names. */
#define KEY(key, field, type) .name = (key), .offset = offsetof(OWNER, field), .kind = KEY_##type

/* A table ends in { 0 }, or in this if its structure begins with that of the table @base. */
#define KEYS_EXTEND(base) .keys = (base)

/* The context in which values are read. */
struct loading {
	struct arena *arena; /* holds the texts, for as long as the config lasts */
	const char *directory; /* that a relative path starts from; NULL for the current one */
	struct error *error;
	const struct pattern *pattern; /* a regex whose group names are not variables; or NULL */
};

/* A zeroed one has no key yet. */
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

/* Fails if @key names a @path that cannot be read. Takes a NULL @path. */
int schema_check_file(const char *key, const char *path, struct error *error);

/* Frees @object's lists of texts and of pairs. */
void schema_free(const struct key *keys, void *object);
