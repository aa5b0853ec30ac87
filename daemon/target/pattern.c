// SPDX-License-Identifier: Apache-2.0
#include "target/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/vec.h"
#include "model/meta_labels.h"
#include "target/go_regex.h"

/* Unlike Go's engine, PCRE2 backtracks, and targets choose the texts, so a match has a limit. */
#define MATCH_STEPS_MAX "1000000"
#define STATES_SIZE 65536

struct pattern {
	pcre2_code *code;
	char *regex;
	bool gave_up; /* atomic */
};

static pcre2_code *compile(const char *regex, struct error *error)
{
	const uint32_t like_go = PCRE2_UTF | PCRE2_DOTALL | PCRE2_DUPNAMES | PCRE2_DOLLAR_ENDONLY;
	struct go_regex translated = go_regex_translate(regex);
	PCRE2_UCHAR cause[256];
	PCRE2_SIZE offset;
	int number;
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)translated.text.at, PCRE2_ZERO_TERMINATED,
					 like_go, &number, &offset, NULL);

	if (!code) {
		pcre2_get_error_message(number, cause, sizeof(cause));
		fail(error, "the regex is wrong at character %zu: %s",
		     translated.offsets.at[MIN(offset, translated.offsets.len - 1)] + 1, cause);
	}
	go_regex_free(&translated);
	return code;
}

struct pattern *pattern_compile(const char *regex, struct error *error)
{
	/* Compile it unanchored first, or "a)|(b" would pass, and escape the anchors. */
	pcre2_code *code = compile(regex, error);
	char *anchored;

	if (!code)
		return NULL;
	pcre2_code_free(code);
	anchored = xasprintf("(*LIMIT_MATCH=" MATCH_STEPS_MAX ")\\A(?:%s)\\z", regex);
	code = compile(anchored, error);
	free(anchored);
	if (!code)
		return NULL;
	return xduplicate(&(struct pattern){ code, xasprintf("%s", regex), false },
			  sizeof(struct pattern));
}

void pattern_free(struct pattern *pattern)
{
	if (!pattern)
		return;
	pcre2_code_free(pattern->code);
	free(pattern->regex);
	free(pattern);
}

/* Of several groups with one name, returns the first that took part in the match in @data. */
static long group_number(const struct pattern *pattern, const char *name, pcre2_match_data *data)
{
	PCRE2_SPTR entry, last;
	long group = -1;
	int size;

	if (made_of(name, DIGITS))
		return strtol(name, NULL, 10);
	size = pcre2_substring_nametable_scan(pattern->code, (PCRE2_SPTR)name, &entry, &last);
	for (; size > 0 && entry <= last; entry += size) {
		group = entry[0] << 8 | entry[1];
		if (!data || pcre2_get_ovector_pointer(data)[2 * group] != PCRE2_UNSET)
			break;
	}
	return group;
}

bool pattern_has_group(const struct pattern *pattern, const char *name)
{
	return group_number(pattern, name, NULL) >= 0;
}

/* Returns NULL for no match. The fallback, PCRE2's DFA, never backtracks but captures nothing. */
static pcre2_match_data *match(const struct pattern *pattern, const char *text, bool needs_groups)
{
	pcre2_match_data *data = pcre2_match_data_create_from_pattern(pattern->code, NULL);
	int result = pcre2_match(pattern->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data,
				 NULL);

	if (result < 0 && result != PCRE2_ERROR_NOMATCH && !needs_groups) {
		int *states = xreallocarray(NULL, STATES_SIZE, sizeof(*states));

		result = pcre2_dfa_match(pattern->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0,
					 0, data, NULL, states, STATES_SIZE);
		free(states);
	}
	if (result >= 0)
		return data;
	if (result != PCRE2_ERROR_NOMATCH &&
	    !__atomic_exchange_n(&((struct pattern *)pattern)->gave_up, true, __ATOMIC_RELAXED))
		log_warning(
			"the regex %s takes too long, and counts as no match (remove nested repeats)",
			pattern->regex);
	pcre2_match_data_free(data);
	return NULL;
}

bool pattern_matches(const struct pattern *pattern, const char *text)
{
	pcre2_match_data *data = match(pattern, text, false);
	bool matches = data;

	pcre2_match_data_free(data);
	return matches;
}

/* Parses a group reference after a $. Returns the text after it, or NULL if there is none. */
static const char *read_reference(const char *at, struct arena *arena, char **name)
{
	bool braced = *at == '{';
	size_t length = strspn(at + braced, LABEL_LETTERS);

	if (!length || (braced && at[1 + length] != '}'))
		return NULL;
	*name = memcpy(arena_alloc(arena, length + 1), at + braced, length);
	return at + length + (braced ? 2 : 0);
}

const char *pattern_expand(const struct pattern *pattern, const char *text, const char *template,
			   struct arena *arena)
{
	pcre2_match_data *data = match(pattern, text, strchr(template, '$'));
	VEC(char) out = { 0 };

	if (!data)
		return NULL;
	while (*template) {
		const PCRE2_SIZE *spans = pcre2_get_ovector_pointer(data);
		char *name;
		const char *next =
			*template == '$' ? read_reference(template + 1, arena, &name) : NULL;
		long group = next ? group_number(pattern, name, data) : -1;

		if (!next)
			vec_push(&out, *template);
		else if (group >= 0 && group < pcre2_get_ovector_count(data) &&
			 spans[2 * group] < spans[2 * group + 1])
			vec_append(&out, text + spans[2 * group],
				   spans[2 * group + 1] - spans[2 * group]);
		template = next ?: template + (starts_with(template, "$$") ? 2 : 1);
	}
	vec_push(&out, '\0');
	pcre2_match_data_free(data);
	return arena_adopt(arena, out.at);
}
