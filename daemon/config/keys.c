// SPDX-License-Identifier: Apache-2.0
/* The keys of the config file, except those of sinks. */
#include "config/load.h"

const char *const source_names[] = { "auto", "module", "perf", NULL };
const char *const cpu_event_names[] = { "timer", "cycles", NULL };

#define OWNER struct spool_config
static const struct key spool_keys[] = {
	{ KEY("max_size", max_size, SIZE), .range = { 256 * KIB, DISK_SIZE_MAX } },
	{ KEY("keep", keep_ns, DURATION), .range = { NS_PER_SEC, DURATION_MAX_NS },
	  .min_unitless = 60 },
	{ 0 },
};
#undef OWNER

#define OWNER struct listen_config
static const struct key listen_keys[] = {
	{ KEY("address", address, TEXT) },
	{ KEY("allowed_hosts", allowed_hosts, TEXTS) },
	{ KEY("bearer_token", token.text, TEXT) },
	{ KEY("bearer_token_file", token.file, PATH) },
	{ KEY("cert_file", cert_file, PATH) },
	{ KEY("key_file", key_file, PATH) },
	{ KEY("thread_names", thread_names, FLAG) },
	{ KEY("metrics_only", metrics_only, FLAG) },
	{ 0 },
};
#undef OWNER

#define OWNER struct relabel_rule
const struct key rule_keys[] = {
	{ KEY("action", action, CHOICE), .choices = relabel_action_names },
	{ KEY("source_labels", source_labels, TEXTS) },
	{ KEY("separator", separator, VERBATIM) },
	{ KEY("regex", regex, VERBATIM) },
	{ KEY("modulus", modulus, NUMBER), .range = { 1, UINT64_MAX } },
	{ KEY("target_label", target_label, TEMPLATE) },
	{ KEY("replacement", replacement, TEMPLATE) },
	{ 0 },
};
#undef OWNER

#define OWNER struct endpoint
const struct key endpoint_keys[] = {
	{ KEY("url", url, URL) },
	{ KEY("labels", labels, LABELS) },
	{ KEY("types", types, TYPES), .range.max = TYPES_SCRAPED },
	{ KEY("godeltaprof", godeltaprof, FLAG) },
	{ 0 },
};
#undef OWNER

#define OWNER struct container_settings
static const struct key container_keys[] = {
	{ KEY("root", root, PATH) },
	{ KEY("docker_dir", docker_directory, PATH) },
	{ 0 },
};
#undef OWNER

#define OWNER struct kubernetes_settings
static const struct key kubernetes_keys[] = {
	{ KEY("cluster_name", cluster, TEXT) },
	{ KEY("node_name", node, TEXT) },
	{ KEY("pods_dir", pods_directory, PATH) },
	{ 0 },
};
#undef OWNER

#define OWNER struct debuginfod_settings
static const struct key debuginfod_keys[] = {
	{ KEY("urls", urls, URLS) },
	{ KEY("max_size", cache_size, SIZE), .range = { 16 * KIB, DISK_SIZE_MAX },
	  .min_unitless = MIB },
	{ KEY("timeout", timeout_ns, DURATION), .range = { 100 * NS_PER_MS, 60 * MINUTE_NS } },
	{ 0 },
};
#undef OWNER

#define OWNER struct config
const struct key config_keys[] = {
	{ KEY("frequency", frequency, NUMBER), .range = SOURCE_FREQUENCIES },
	{ KEY("profile_types", types, TYPES), .range.max = TYPES_BUILT_IN },
	{ KEY("heap_budget", targeting.heap_budget, NUMBER), .range = HEAP_BUDGETS },
	{ KEY("events", event_texts, TEXTS) },
	{ KEY("event_budget", targeting.event_budget, NUMBER), .range = HEAP_BUDGETS },
	{ KEY("cpu_event", cpu_event, CHOICE), .choices = cpu_event_names },
	{ KEY("cpu_budget", cpu_budget, MILLICORES), .range = { 0, 1000000 } },
	{ KEY("memory_budget", memory_budget, SIZE), .range = { 0, 65536 * MIB },
	  .min_unitless = MIB },
	{ KEY("scrape_configs", targeting.endpoints, ENDPOINTS) },
	{ KEY("interval", interval_ns, DURATION), .range = { 100 * NS_PER_MS, 60 * MINUTE_NS } },
	{ KEY("cpus", cpus, CPUS) },
	{ KEY("source", source, CHOICE), .choices = source_names },
	{ KEY("stack_size", stack_size, SIZE), .range = SOURCE_STACK_SIZES },
	{ KEY("ring_size", ring_size, SIZE), .range = SOURCE_RING_SIZES },
	{ KEY("lines", with_lines, FLAG) },
	{ KEY("native_only", native_only, FLAG) },
	{ KEY("debug_dirs", debug_directories, PATHS) },
	{ KEY("debuginfod", debuginfod, SECTION), .keys = debuginfod_keys },
	{ KEY("lock_functions", lock_functions, TEXTS) },
	{ KEY("idle_functions", idle_functions, TEXTS) },
	{ KEY("labels", targeting.labels, LABELS) },
	{ KEY("relabel_configs", targeting.rules, RULES) },
	{ KEY("max_series", targeting.max_series, NUMBER), .range = { 10, 1000000 } },
	{ KEY("containers", targeting.containers, SECTION), .keys = container_keys },
	{ KEY("kubernetes", targeting.kubernetes, SECTION), .keys = kubernetes_keys },
	{ KEY("state_dir", state_directory, PATH) },
	{ KEY("spool", spool, SECTION), .keys = spool_keys },
	{ KEY("listen", listen, SECTION), .keys = listen_keys },
	{ KEY("sinks", sinks, SINKS) },
	{ 0 },
};
#undef OWNER
