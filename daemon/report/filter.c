// SPDX-License-Identifier: Apache-2.0
#include "report/filter.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "report/label_keys.h"

enum {
	TRIED = 1,
	MATCHED = 2,
	IGNORED = 4
};

int filter_add_label(struct filter *filter, const char *text, struct error *error)
{
	size_t at = strcspn(text, "=~");
	struct label_filter label = { .negated = at && text[at - 1] == '!' };
	int length = (int)at - label.negated;
	struct error cause;

	if (!length || !text[at])
		return fail(
			error,
			"--label takes KEY=VALUE, KEY!=VALUE, KEY~REGEX or KEY!~REGEX, not '%s'",
			text);
	if (text[at] == '~') {
		label.pattern = pattern_compile(text + at + 1, &cause);
		if (!label.pattern)
			return fail(error, "--label %s: %s", text, cause.text);
	}
	label.key = xasprintf("%.*s", length, text);
	label.value = xasprintf("%s", text + at + 1);
	vec_push(&filter->labels, label);
	return 0;
}

/* The regex is first compiled as given, so that an error points into what the user typed. */
static int add_search(struct filter *filter, pattern_list *list, const char *flag,
		      const char *regex, struct error *error)
{
	char *anywhere = xasprintf(".*?(?:%s).*", regex);
	struct error cause;
	struct pattern *given = pattern_compile(regex, &cause);
	struct pattern *search = given ? pattern_compile(anywhere, &cause) : NULL;

	pattern_free(given);
	free(anywhere);
	if (!search)
		return fail(error, "%s %s: %s", flag, regex, cause.text);
	vec_push(list, search);
	vec_push(&filter->searches, xasprintf("%s", flag));
	vec_push(&filter->searches, xasprintf("%s", regex));
	return 0;
}

int filter_add_focus(struct filter *filter, const char *regex, struct error *error)
{
	return add_search(filter, &filter->focus, "--focus", regex, error);
}

int filter_add_ignore(struct filter *filter, const char *regex, struct error *error)
{
	return add_search(filter, &filter->ignore, "--ignore", regex, error);
}

static void free_patterns(pattern_list *list)
{
	vec_for_each(pattern, list)
		pattern_free(*pattern);
	vec_free(list);
}

void filter_free(struct filter *filter)
{
	vec_for_each(label, &filter->labels) {
		free(label->key);
		free(label->value);
		pattern_free(label->pattern);
	}
	vec_free(&filter->labels);
	vec_for_each(text, &filter->searches)
		free(*text);
	vec_free(&filter->searches);
	free_patterns(&filter->focus);
	free_patterns(&filter->ignore);
}

void filter_begin(struct filter_pass *pass, const struct filter *filter,
		  const Pprof__Profile *message)
{
	static const struct filter none;

	*pass = (struct filter_pass){ .filter = filter ?: &none, .message = message };
	pass->functions = xzalloc(message->n_function + 1);
	pass->values = xzalloc(pass->filter->labels.len * message->n_string_table + 1);
	vec_for_each(label, &pass->filter->labels)
		vec_push(&pass->keys, label_key_resolve(message, label->key));
}

void filter_end(struct filter_pass *pass)
{
	free(pass->functions);
	free(pass->values);
	vec_free(&pass->keys);
}

/* Another profiler's file may hold bytes that are not UTF-8, which PCRE2 refuses. */
static bool matches_bytes(const struct pattern *pattern, const char *bytes)
{
	size_t size = strlen(bytes) * TEXT_REPLACEMENT_SIZE + 1;
	char *text = xzalloc(size);
	bool matches;

	text_valid(text, size, bytes);
	matches = pattern_matches(pattern, text);
	free(text);
	return matches;
}

static bool matches_value(const struct label_filter *label, const char *value)
{
	return label->pattern ? matches_bytes(label->pattern, value) : !strcmp(label->value, value);
}

static bool matches_string(struct filter_pass *pass, size_t filter, int64_t string)
{
	uint8_t *known = &pass->values[filter * pass->message->n_string_table + string];

	if (!*known)
		*known = matches_value(&pass->filter->labels.at[filter],
				       pass->message->string_table[string])
				 ? MATCHED
				 : TRIED;
	return *known == MATCHED;
}

/* Leaves negation to the caller. */
static bool has_label(struct filter_pass *pass, size_t index, const Pprof__Sample *sample)
{
	const struct label_filter *filter = &pass->filter->labels.at[index];
	char number[sizeof("-9223372036854775808")];
	bool has_key = false;

	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];

		if (strcmp(pass->message->string_table[label->key], pass->keys.at[index]) != 0)
			continue;
		has_key = true;
		if (!label->str)
			snprintf(number, sizeof(number), "%" PRId64, label->num);
		if (label->str ? matches_string(pass, index, label->str)
			       : matches_value(filter, number))
			return true;
	}
	return !has_key && filter->pattern && matches_string(pass, index, 0);
}

static bool has_any_of_key(struct filter_pass *pass, const char *key, const Pprof__Sample *sample)
{
	for (size_t i = 0; i < pass->filter->labels.len; i++) {
		const struct label_filter *label = &pass->filter->labels.at[i];

		if (!label->negated && !strcmp(pass->keys.at[i], key) && has_label(pass, i, sample))
			return true;
	}
	return false;
}

bool filter_keeps_labels(struct filter_pass *pass, const Pprof__Sample *sample)
{
	for (size_t i = 0; i < pass->filter->labels.len; i++) {
		const struct label_filter *label = &pass->filter->labels.at[i];

		if (label->negated ? has_label(pass, i, sample)
				   : !has_any_of_key(pass, pass->keys.at[i], sample))
			return false;
	}
	return true;
}

static bool matches_any(const pattern_list *list, const char *name)
{
	vec_for_each(pattern, list) {
		if (matches_bytes(*pattern, name))
			return true;
	}
	return false;
}

static uint8_t match_function(struct filter_pass *pass, size_t index)
{
	const Pprof__Function *function = pass->message->function[index];
	const char *name = pass->message->string_table[function->name ?: function->system_name];

	if (!pass->functions[index])
		pass->functions[index] = TRIED |
					 (matches_any(&pass->filter->focus, name) ? MATCHED : 0) |
					 (matches_any(&pass->filter->ignore, name) ? IGNORED : 0);
	return pass->functions[index];
}

bool filter_keeps_stack(struct filter_pass *pass, const Pprof__Sample *sample)
{
	uint8_t found = pass->filter->focus.len ? 0 : MATCHED;

	if (found && !pass->filter->ignore.len)
		return true;
	for (size_t i = 0; i < sample->n_location_id; i++) {
		const Pprof__Location *location =
			pass->message->location[sample->location_id[i] - 1];

		for (size_t j = 0; j < location->n_line; j++)
			found |= match_function(pass, location->line[j]->function_id - 1);
	}
	return (found & (MATCHED | IGNORED)) == MATCHED;
}
