// SPDX-License-Identifier: Apache-2.0
#include "report/label_keys.h"

#include "base/text.h"
#include "report/top.h"

#define LIST_SIZE 512

static const char *long_form(const char *key)
{
	static const char *const words[][2] = { { "service", PROFILE_LABEL_SERVICE },
						{ "process", PROFILE_LABEL_PROCESS },
						{ "thread", PROFILE_LABEL_THREAD } };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcmp(key, words[i][0]))
			return words[i][1];
	}
	return key;
}

static bool has_key(const struct label_keys *keys, const char *key)
{
	vec_for_each(known, &keys->seen) {
		if (!strcmp(*known, key))
			return true;
	}
	return false;
}

const char *label_key_resolve(const Pprof__Profile *message, const char *key)
{
	const char *resolved = long_form(key);
	struct label_keys keys = { 0 };

	if (resolved == key)
		return key;
	label_keys_add(&keys, message);
	resolved = has_key(&keys, key) ? key : resolved;
	label_keys_free(&keys);
	return resolved;
}

void label_keys_add(struct label_keys *keys, const Pprof__Profile *message)
{
	text_list found = { 0 };

	top_label_keys(message, &found);
	vec_for_each(key, &found) {
		if (!has_key(keys, *key))
			vec_push(&keys->seen, xasprintf("%s", *key));
	}
	vec_free(&found);
}

static bool is_missing(const struct label_keys *keys, const char *key)
{
	return !has_key(keys, key) && !has_key(keys, long_form(key));
}

bool label_keys_cover(const struct label_keys *keys, const struct filter *filter)
{
	vec_for_each(label, &filter->labels) {
		if (is_missing(keys, label->key))
			return false;
	}
	return true;
}

void label_keys_warn(const struct label_keys *keys, const struct filter *filter)
{
	char raw[LIST_SIZE] = "none", list[LIST_SIZE];
	size_t used = 0;

	for (size_t i = 0; i < keys->seen.len && used < sizeof(raw); i++)
		used += snprintf(raw + used, sizeof(raw) - used, "%s%s", i ? ", " : "",
				 keys->seen.at[i]);
	text_printable(list, sizeof(list), raw);
	vec_for_each(label, &filter->labels) {
		if (is_missing(keys, label->key))
			log_warning("no sample has the label %s (the labels are: %s)", label->key,
				    list);
	}
}

void label_keys_free(struct label_keys *keys)
{
	vec_for_each(key, &keys->seen)
		free(*key);
	vec_free(&keys->seen);
}
