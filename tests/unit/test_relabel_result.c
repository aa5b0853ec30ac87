// SPDX-License-Identifier: Apache-2.0
/* What the defaults and the rules make of pods, containers and the host's own services. */
#include <setjmp.h>
#include <stdarg.h>

#include "model/meta_labels.h"
#include "target/relabel_result.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define COUNTED(type, ...)                                                        \
	{                                                                         \
		(type[]){ __VA_ARGS__ }, ARRAY_SIZE(((type[]){ __VA_ARGS__ })), 0 \
	}
#define FROM(...) .source_labels = COUNTED(const char *, __VA_ARGS__)
#define RULES(...) ((relabel_rules)COUNTED(struct relabel_rule, __VA_ARGS__))
#define META_LABELS(...) ((pair_list)COUNTED(struct pair, __VA_ARGS__))
#define POD "__meta_kubernetes_pod_"
#define NAMESPACE "__meta_kubernetes_namespace"
#define ANNOTATION POD "annotation_profiles_grafana_com_"
#define IN_POD                                                                            \
	{ NAMESPACE, "shop" }, { POD "name", "cart-1" }, { POD "container_name", "web" }, \
	{                                                                                 \
		POD "ip", "10.0.0.7"                                                      \
	}

static struct relabel_result relabeled;

static void relabel(relabel_rules rules, pair_list given)
{
	struct targeting settings = { .rules = rules, .kubernetes.node = "n1" };
	const struct relabel_context relabel_context = {
		&settings, "h", "module", NS_PER_SEC / 99, TYPES_SAMPLED, TYPES_SAMPLED, false
	};
	pair_list meta = { 0 };
	struct error error;

	vec_for_each(rule, &rules)
		assert_true(rule->pattern || !relabel_prepare(rule, &error));
	pairs_merge(&meta, &given);
	relabel_target(&relabel_context, &meta, "app", &relabeled);
	vec_free(&meta);
}

static const char *label(const char *name)
{
	return packed_get(&relabeled.labels, name) ?: "";
}

/* These are the rules of the Kubernetes example in the manual of Alloy's pyroscope.ebpf. */
static void test_alloys_rules_name_pods_and_leave_the_host_alone(void **state)
{
	relabel_rules rules = RULES({ ACTION_DROP, FROM(POD "phase"), .regex = "Succeeded|Failed" },
				    { FROM(NAMESPACE, POD "container_name"), .separator = "@",
				      .regex = "(.*)@(.*)", .replacement = "ebpf/${1}/${2}",
				      .target_label = "service_name" },
				    { ACTION_LABELMAP, .regex = POD "label_(.+)" },
				    { FROM(NAMESPACE), .target_label = "namespace" },
				    { FROM(POD "name"), .target_label = "pod" },
				    { FROM("__meta_kubernetes_node_name"), .target_label = "node" },
				    { FROM(POD "container_name"), .target_label = "container" });

	(void)state;
	relabel(rules, META_LABELS(IN_POD, { POD "label_team", "blue" }));
	assert_string_equal(label("service_name"), "ebpf/shop/web");
	assert_string_equal(label("node"), "n1");
	assert_string_equal(label("team"), "blue");
	relabel(rules, META_LABELS({ META_UNIT, "kubelet.service" }));
	assert_string_equal(label("service_name"), "kubelet");
	assert_string_equal(label("node"), "n1");
	relabel(rules, META_LABELS({ META_CONTAINER_NAME, "cache" }));
	assert_string_equal(label("container"), "cache");
}

static void test_rule_can_still_ask_for_what_is_no_pod(void **state)
{
	(void)state;
	relabel(RULES({ FROM(NAMESPACE), .regex = "", .replacement = "host", .target_label = "a" }),
		META_LABELS({ META_UNIT, "cron.service" }));
	assert_string_equal(label("a"), "host");
	relabel(RULES({ ACTION_KEEP, FROM(NAMESPACE), .regex = ".+" }),
		META_LABELS({ META_UNIT, "cron.service" }));
	assert_non_null(relabeled.dropped_by);
	relabel(RULES({ FROM(POD "label_absent"), .target_label = "pod" }), META_LABELS(IN_POD));
	assert_string_equal(label("pod"), "");
}

static void test_grafanas_annotation_names_the_service_first(void **state)
{
	(void)state;
	relabel((relabel_rules){ 0 },
		META_LABELS(IN_POD, { ANNOTATION "service_name", "basket" },
			    { POD "annotation_resource_opentelemetry_io_service_name", "other" },
			    { POD "deployment_name", "cart" }));
	assert_string_equal(label("service_name"), "basket");
}

static void test_rules_choose_among_a_containers_ports(void **state)
{
	pair_list meta = META_LABELS(IN_POD, { META_PORTS_OF "web", "80/TCP/http,6060/TCP/debug" },
				     { META_INIT_OF "web", "true" });

	(void)state;
	relabel(RULES({ ACTION_KEEP, FROM(POD "container_port_name"), .regex = "debug" },
		      { FROM("__address__", POD "container_port_protocol", POD "container_init"),
			.target_label = "seen" }),
		meta);
	assert_string_equal(label("seen"), "10.0.0.7:6060;TCP;true");
	assert_int_equal(relabeled.scrapes.len, 0);
	relabel(RULES({ ACTION_KEEP, FROM(POD "container_port_number"), .regex = "443" }), meta);
	assert_non_null(relabeled.dropped_by);
	relabel(RULES({ FROM("__address__"), .regex = "(.+):\\d+", .replacement = "$1:7",
			.target_label = "__address__" }),
		meta);
	assert_string_equal(packed_get(&relabeled.scrapes, "goroutine"),
			    "http://10.0.0.7:7/debug/pprof/goroutine");
}

static void test_annotated_cpu_is_scraped_only_if_it_is_not_sampled(void **state)
{
	pair_list meta = META_LABELS(IN_POD, { ANNOTATION "cpu_scrape", "true" },
				     { ANNOTATION "cpu_port", "60" });

	(void)state;
	relabel((relabel_rules){ 0 }, meta);
	assert_true(relabeled.types & TYPE_BIT(TYPE_CPU) && !relabeled.scrapes.len);
	relabel(RULES({ .target_label = "__profile_types__", .replacement = "none" }), meta);
	assert_string_equal(packed_get(&relabeled.scrapes, "cpu"),
			    "http://10.0.0.7:60/debug/pprof/profile");
}

/* The module would otherwise skip a whole cgroup for lack of one process's name. */
static void test_rule_on_comm_cannot_drop_a_cgroup(void **state)
{
	relabel_rules rules = RULES({ ACTION_KEEP, FROM("comm"), .regex = "nginx" });

	(void)state;
	relabel(rules, META_LABELS({ META_COMM, relabel_varies }));
	assert_null(relabeled.dropped_by);
	relabel(rules, META_LABELS({ META_COMM, "sh" }));
	assert_non_null(relabeled.dropped_by);
	relabel(rules, META_LABELS({ META_COMM, "nginx" }));
	assert_true(!relabeled.dropped_by && !*label("comm"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_alloys_rules_name_pods_and_leave_the_host_alone),
		cmocka_unit_test(test_rule_can_still_ask_for_what_is_no_pod),
		cmocka_unit_test(test_grafanas_annotation_names_the_service_first),
		cmocka_unit_test(test_rules_choose_among_a_containers_ports),
		cmocka_unit_test(test_annotated_cpu_is_scraped_only_if_it_is_not_sampled),
		cmocka_unit_test(test_rule_on_comm_cannot_drop_a_cgroup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
