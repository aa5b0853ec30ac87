// SPDX-License-Identifier: Apache-2.0
#include "target/relabel.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <unicase.h>

#include "model/meta_labels.h"

#define JOINED_MAX (64 * KIB)

const char *const relabel_action_names[] = {
	"replace",   "keep",	"drop",	    "keepequal", "dropequal", "lowercase",
	"uppercase", "hashmod", "labelmap", "labeldrop", "labelkeep", NULL,
};

const char relabel_varies[] = "?";

/* From libiberty, whose md5.h the distributions do not install. */
void *md5_buffer(const char *buffer, size_t size, void *digest);

bool label_name_is_valid(const char *name)
{
	return made_of(name, LABEL_LETTERS ".") && !isdigit((uint8_t)*name);
}

/* A key that the action ignores is a mistake that would silently select the wrong targets. */
static const char *unused_key(const struct relabel_rule *rule)
{
	bool by_name = rule->action == ACTION_LABELDROP || rule->action == ACTION_LABELKEEP;
	bool plain = rule->action >= ACTION_KEEPEQUAL && rule->action <= ACTION_HASHMOD;

	if (rule->modulus && rule->action != ACTION_HASHMOD)
		return "modulus";
	if (by_name && rule->source_labels.len)
		return "source_labels";
	if (by_name && rule->target_label)
		return "target_label";
	if (plain && rule->regex && strcmp(rule->regex, "(.*)") != 0)
		return "regex";
	if ((by_name || plain) && rule->replacement && strcmp(rule->replacement, "$1") != 0)
		return "replacement";
	return NULL;
}

int relabel_prepare(struct relabel_rule *rule, struct error *error)
{
	const char *action = relabel_action_names[rule->action], *target = rule->target_label;
	bool sets = rule->action == ACTION_REPLACE ||
		    (rule->action >= ACTION_KEEPEQUAL && rule->action <= ACTION_HASHMOD);

	if (unused_key(rule))
		return fail(error, "a %s rule has no use for %s (remove it)", action,
			    unused_key(rule));
	if (rule->action == ACTION_HASHMOD && !rule->modulus)
		return fail(error, "a hashmod rule needs a modulus");
	if (sets && !target)
		return fail(error, "a %s rule needs a target_label", action);
	if (sets && !label_name_is_valid(target) &&
	    !(rule->action == ACTION_REPLACE && strchr(target, '$')))
		return fail(error, "'%s' is no label name (use letters, digits, _ and .)", target);
	vec_for_each(name, &rule->source_labels) {
		if (!label_name_is_valid(*name))
			return fail(error, "'%s' is no label name (write a list as [a, b])", *name);
	}
	rule->separator = rule->separator ?: ";";
	rule->replacement = rule->replacement ?: "$1";
	rule->pattern = pattern_compile(rule->regex ?: "(.*)", error);
	return rule->pattern ? 0 : -1;
}

void relabel_free(relabel_rules *rules)
{
	vec_for_each(rule, rules) {
		vec_free(&rule->source_labels);
		pattern_free(rule->pattern);
	}
	vec_free(rules);
}

bool relabel_may_drop(const relabel_rules *rules)
{
	vec_for_each(rule, rules) {
		if ((rule->action >= ACTION_KEEP && rule->action <= ACTION_DROPEQUAL) ||
		    !strcmp(rule->target_label ?: "", CHOICE_TYPES) ||
		    (rule->action == ACTION_LABELMAP && starts_with(rule->replacement, "__")))
			return true;
	}
	return false;
}

bool relabel_has_source(const struct relabel_rule *rule, const char *name)
{
	vec_for_each(source, &rule->source_labels) {
		if (!strcmp(*source, name))
			return true;
	}
	return false;
}

bool relabel_reads(const relabel_rules *rules, const char *name)
{
	vec_for_each(rule, rules) {
		if (!strcmp(rule->target_label ?: "", name) || relabel_has_source(rule, name) ||
		    (rule->action == ACTION_LABELMAP && pattern_matches(rule->pattern, name)))
			return true;
	}
	return false;
}

/* Joins the source labels. Rules can double a value each time, so one past a limit is emptied. */
static const char *join(const struct relabel_rule *rule, const pair_list *labels,
			struct arena *arena)
{
	const char *text = "";

	vec_for_each(name, &rule->source_labels) {
		const char *value = pairs_get(labels, *name) ?: "";

		if (value == relabel_varies)
			return relabel_varies;
		if (name == rule->source_labels.at)
			text = value;
		else
			text = arena_adopt(arena,
					   xasprintf("%s%s%s", text, rule->separator, value));
		if (strlen(text) > JOINED_MAX)
			text = "";
	}
	return text;
}

static bool drops(const struct relabel_rule *rule, const pair_list *labels, const char *text)
{
	bool by_equality = rule->action >= ACTION_KEEPEQUAL;
	const char *other = by_equality ? pairs_get(labels, rule->target_label) ?: "" : "";
	bool keeping = rule->action == ACTION_KEEP || rule->action == ACTION_KEEPEQUAL;

	if (text == relabel_varies || other == relabel_varies)
		return false;
	return keeping !=
	       (by_equality ? !strcmp(text, other) : pattern_matches(rule->pattern, text));
}

static void replace(const struct relabel_rule *rule, pair_list *labels, const char *text,
		    struct arena *arena)
{
	const char *name = pattern_expand(rule->pattern, text, rule->target_label, arena);

	if (name && label_name_is_valid(name))
		pairs_set(labels, name,
			  pattern_expand(rule->pattern, text, rule->replacement, arena));
}

static const char *change_case(const char *text, bool lower, struct arena *arena)
{
	size_t size;
	uint8_t *changed = (lower ? u8_tolower : u8_toupper)(
		(const uint8_t *)text, strlen(text) + 1, NULL, NULL, NULL, &size);

	return changed ? arena_adopt(arena, (char *)changed) : text;
}

/* Prometheus takes the second half of the MD5 digest, as a big-endian number. */
static const char *hash_modulo(const char *text, uint64_t modulus, struct arena *arena)
{
	uint64_t digest[2];

	md5_buffer(text, strlen(text), digest);
	return arena_adopt(arena, xasprintf("%" PRIu64, be64toh(digest[1]) % modulus));
}

static void apply_to_names(const struct relabel_rule *rule, pair_list *labels, struct arena *arena)
{
	pair_list before = { 0 };

	vec_append(&before, labels->at, labels->len);
	vec_for_each(label, &before) {
		const char *name =
			pattern_expand(rule->pattern, label->name, rule->replacement, arena);

		if (rule->action == (name ? ACTION_LABELDROP : ACTION_LABELKEEP))
			pairs_set(labels, label->name, NULL);
		else if (rule->action == ACTION_LABELMAP && name && label_name_is_valid(name))
			pairs_set(labels, name, label->value);
	}
	vec_free(&before);
}

/*
 * In Alloy, a rule that makes a label from a pod's meta labels sees only pods. Here it also sees
 * the rest of the host, whose labels it would delete, or replace with its bare separators.
 */
static bool is_for_other_targets(const struct relabel_rule *rule, const pair_list *labels)
{
	bool copies = rule->action == ACTION_LOWERCASE || rule->action == ACTION_UPPERCASE ||
		      (rule->action == ACTION_REPLACE && strchr(rule->replacement, '$'));

	vec_for_each(name, &rule->source_labels) {
		const char *marker = starts_with(*name, META_KUBERNETES) ? META_NAMESPACE
				     : starts_with(*name, META_DOCKER)	 ? META_DOCKER "id"
									 : NULL;

		if (!marker || pairs_get(labels, marker) || pairs_get(labels, *name))
			return false;
	}
	return copies && rule->source_labels.len;
}

const struct relabel_rule *relabel_apply(const relabel_rules *rules, pair_list *labels,
					 struct arena *arena)
{
	vec_for_each(rule, rules) {
		const char *text = join(rule, labels, arena);

		if (is_for_other_targets(rule, labels))
			continue;
		if (rule->action >= ACTION_LABELMAP) {
			apply_to_names(rule, labels, arena);
		} else if (rule->action >= ACTION_KEEP && rule->action <= ACTION_DROPEQUAL) {
			if (drops(rule, labels, text))
				return rule;
		} else if (text == relabel_varies && strchr(rule->target_label, '$')) {
			/* The rule could set any label, so no label's value is known. */
			labels->len = 0;
			break;
		} else if (text == relabel_varies) {
			pairs_set(labels, rule->target_label, text);
		} else if (rule->action == ACTION_REPLACE) {
			replace(rule, labels, text, arena);
		} else if (rule->action == ACTION_HASHMOD) {
			pairs_set(labels, rule->target_label,
				  hash_modulo(text, rule->modulus, arena));
		} else {
			pairs_set(labels, rule->target_label,
				  change_case(text, rule->action == ACTION_LOWERCASE, arena));
		}
	}
	return NULL;
}
