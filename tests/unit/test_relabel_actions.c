// SPDX-License-Identifier: Apache-2.0
/* Each relabelling action, as the relabel_config section of Prometheus's manual defines it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include "target/relabel.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define UNCHANGED "app=cart env=Prod port=80 want=80"
#define DROPPED "(dropped)"

#define COUNT(type, ...) ARRAY_SIZE(((type[]){ __VA_ARGS__ }))
#define FROM(...) \
	.source_labels = { (const char *[]){ __VA_ARGS__ }, COUNT(const char *, __VA_ARGS__), 0 }
#define assert_gives(expected, ...)                                         \
	assert_string_equal(apply((struct relabel_rule[]){ __VA_ARGS__ },   \
				  COUNT(struct relabel_rule, __VA_ARGS__)), \
			    expected)

/* Applies @rules to the labels in UNCHANGED, and returns the result in the same form. */
static const char *apply(struct relabel_rule *rules, size_t count)
{
	static char text[256];
	struct arena arena = { 0 };
	pair_list labels = { 0 };
	struct error error;
	char *end = text;
	bool is_dropped;

	pairs_set(&labels, "app", "cart");
	pairs_set(&labels, "env", "Prod");
	pairs_set(&labels, "port", "80");
	pairs_set(&labels, "want", "80");
	for (size_t i = 0; i < count; i++)
		assert_int_equal(relabel_prepare(&rules[i], &error), 0);
	is_dropped = relabel_apply(&(relabel_rules){ rules, count, 0 }, &labels, &arena);
	*end = '\0';
	vec_for_each(label, &labels)
		end += sprintf(end, "%s%s=%s", end == text ? "" : " ", label->name, label->value);
	for (size_t i = 0; i < count; i++)
		pattern_free(rules[i].pattern);
	vec_free(&labels);
	arena_free(&arena);
	return is_dropped ? DROPPED : text;
}

static void test_default_rule_joins_its_sources_with_semicolons(void **state)
{
	(void)state;
	assert_gives(UNCHANGED " x=cart;;80",
		     { FROM("app", "absent", "port"), .target_label = "x" });
	assert_gives(UNCHANGED " x=cart:80",
		     { FROM("app", "port"), .separator = ":", .target_label = "x" });
}

static void test_replace_expands_groups_in_the_value_and_in_the_name(void **state)
{
	(void)state;
	assert_gives(UNCHANGED " x_ca=rt-ca",
		     { FROM("app"), .regex = "(..)(?P<rest>.*)", .target_label = "x_${1}",
		       .replacement = "${rest}-$1" });
}

static void test_replace_does_nothing_unless_the_whole_value_matches(void **state)
{
	(void)state;
	assert_gives(UNCHANGED, { FROM("app"), .regex = "car|art", .target_label = "env",
				  .replacement = "x" });
}

static void test_replace_with_nothing_removes_the_label(void **state)
{
	(void)state;
	assert_gives("app=cart port=80 want=80", { FROM("absent"), .target_label = "env" });
}

static void test_keep_drops_a_target_that_does_not_match(void **state)
{
	(void)state;
	assert_gives(UNCHANGED, { ACTION_KEEP, FROM("app", "env"), .regex = "c.*;Prod" });
	assert_gives(DROPPED, { ACTION_KEEP, FROM("env"), .regex = "prod" });
}

static void test_drop_drops_a_target_that_matches(void **state)
{
	(void)state;
	assert_gives(DROPPED, { ACTION_DROP, FROM("app"), .regex = "shop|cart" });
	assert_gives(DROPPED, { ACTION_DROP, FROM("absent"), .regex = "" });
	assert_gives(UNCHANGED, { ACTION_DROP, FROM("app"), .regex = "ar" });
}

static void test_keepequal_and_dropequal_compare_with_the_target_label(void **state)
{
	(void)state;
	assert_gives(UNCHANGED, { ACTION_KEEPEQUAL, FROM("port"), .target_label = "want" });
	assert_gives(DROPPED, { ACTION_KEEPEQUAL, FROM("app"), .target_label = "want" });
	assert_gives(DROPPED, { ACTION_DROPEQUAL, FROM("port"), .target_label = "want" });
	assert_gives(UNCHANGED, { ACTION_DROPEQUAL, FROM("app"), .target_label = "want" });
}

static void test_lowercase_and_uppercase_change_any_letter(void **state)
{
	(void)state;
	assert_gives(UNCHANGED " x=prod", { ACTION_LOWERCASE, FROM("env"), .target_label = "x" });
	assert_gives(UNCHANGED " x=CAFÉ", { .target_label = "x", .replacement = "café" },
		     { ACTION_UPPERCASE, FROM("x"), .target_label = "x" });
}

/* md5sum gives 73feffa4b7f6bb68e44cf984c85f6e88 for "baz", and 0xe44cf984c85f6e88 % 1000 is 976. */
static void test_hashmod_picks_the_shard_that_prometheus_would(void **state)
{
	(void)state;
	assert_gives(UNCHANGED " x=976", { .target_label = "x", .replacement = "baz" },
		     { ACTION_HASHMOD, .modulus = 1000, FROM("x"), .target_label = "x" });
}

static void test_labelmap_copies_each_matching_label_once(void **state)
{
	(void)state;
	assert_gives(UNCHANGED " xpor=80 xwan=80",
		     { ACTION_LABELMAP, .regex = "(.*)t", .replacement = "x$1" });
	assert_gives(UNCHANGED " xapp=cart",
		     { ACTION_LABELMAP, .regex = "(.*pp)", .replacement = "x$1" });
}

static void test_labeldrop_and_labelkeep_choose_by_whole_names(void **state)
{
	(void)state;
	assert_gives("app=cart env=Prod", { ACTION_LABELDROP, .regex = ".*t|a" });
	assert_gives("port=80 want=80", { ACTION_LABELKEEP, .regex = ".*t|a" });
}

static void test_rule_sees_what_earlier_rules_did_and_not_later_ones(void **state)
{
	(void)state;
	assert_gives(DROPPED, { .target_label = "env", .replacement = "test" },
		     { ACTION_DROP, FROM("env"), .regex = "test" });
	assert_gives("app=cart env=test port=80 want=80",
		     { ACTION_DROP, FROM("env"), .regex = "test" },
		     { .target_label = "env", .replacement = "test" });
}

static void test_rule_that_cannot_work_is_refused_with_the_key_at_fault(void **state)
{
	struct {
		struct relabel_rule rule;
		const char *key;
	} cases[] = {
		{ { ACTION_REPLACE, FROM("app") }, "target_label" },
		{ { ACTION_HASHMOD, FROM("app"), .target_label = "x" }, "modulus" },
		{ { ACTION_LABELDROP, FROM("app") }, "source_labels" },
		{ { ACTION_KEEPEQUAL, .regex = "a", .target_label = "x" }, "regex" },
	};
	struct error error;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(relabel_prepare(&cases[i].rule, &error), -1);
		assert_non_null(strstr(error.text, cases[i].key));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_default_rule_joins_its_sources_with_semicolons),
		cmocka_unit_test(test_replace_expands_groups_in_the_value_and_in_the_name),
		cmocka_unit_test(test_replace_does_nothing_unless_the_whole_value_matches),
		cmocka_unit_test(test_replace_with_nothing_removes_the_label),
		cmocka_unit_test(test_keep_drops_a_target_that_does_not_match),
		cmocka_unit_test(test_drop_drops_a_target_that_matches),
		cmocka_unit_test(test_keepequal_and_dropequal_compare_with_the_target_label),
		cmocka_unit_test(test_lowercase_and_uppercase_change_any_letter),
		cmocka_unit_test(test_hashmod_picks_the_shard_that_prometheus_would),
		cmocka_unit_test(test_labelmap_copies_each_matching_label_once),
		cmocka_unit_test(test_labeldrop_and_labelkeep_choose_by_whole_names),
		cmocka_unit_test(test_rule_sees_what_earlier_rules_did_and_not_later_ones),
		cmocka_unit_test(test_rule_that_cannot_work_is_refused_with_the_key_at_fault),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
