// SPDX-License-Identifier: Apache-2.0
#include "config/config.h"

#include <unistd.h>

#include "config/load.h"
#include "model/helper_protocol.h"
#include "sink/kind.h"
#include "target/relabel_result.h"

static const char *default_state_directory(struct arena *arena)
{
	const char *unit = getenv("STATE_DIRECTORY"), *xdg = getenv("XDG_STATE_HOME");
	const char *home = getenv("HOME");

	/* Children of any unit inherit STATE_DIRECTORY, so it counts only if it names ours. */
	if (unit && ends_with(unit, "/pyroprof") && !strchr(unit, ':'))
		return unit;
	if (!geteuid() || !home)
		return "/var/lib/pyroprof";
	return arena_adopt(arena, xdg && *xdg == '/' ? xasprintf("%s/pyroprof", xdg)
						     : xasprintf("%s/.local/state/pyroprof", home));
}

static struct config *config_new(void)
{
	struct config *config = xzalloc(sizeof(*config));

	*config = (struct config){
		.frequency = SOURCE_DEFAULT_HZ,
		.stack_size = SOURCE_DEFAULT_STACK_SIZE,
		.interval_ns = 15 * NS_PER_SEC,
		.with_lines = true,
		.targeting.max_series = 2000,
		.targeting.heap_budget = HEAP_BUDGET_DEFAULT,
		.targeting.event_budget = EVENT_BUDGET_DEFAULT,
		.debuginfod = { .cache_size = DEBUGINFOD_CACHE_SIZE,
				.timeout_ns = 90 * NS_PER_SEC,
				.max_time_ns = 3600 * NS_PER_SEC },
		.spool = { 512 * MIB, 3600 * NS_PER_SEC },
	};
	config->state_directory = default_state_directory(&config->arena);
	return config_hold(config);
}

static int finish_sink(struct config *config, size_t index, struct error *error)
{
	struct loading loading = { .arena = &config->arena, .error = error };
	struct sink_config *sink = config->sinks.at[index];

	while (index--) {
		if (!strcmp(config->sinks.at[index]->name, sink->name))
			return fail(error, "two sinks have this name (give each its own)");
	}
	return sink_config_finish(&loading, sink);
}

static int check_listen(const struct listen_config *listen, struct error *error)
{
	if (!listen->cert_file != !listen->key_file)
		return fail(error, "TLS needs both cert_file and key_file");
	return secret_check("bearer_token", listen->token, error) ||
	       schema_check_file("cert_file", listen->cert_file, error) ||
	       schema_check_file("key_file", listen->key_file, error);
}

static int finish_targeting(struct config *config, struct error *error)
{
	struct targeting *targeting = &config->targeting;
	struct error cause;

	targeting->threads_are_series = config->listen.thread_names;
	vec_for_each(sink, &config->sinks)
		targeting->threads_are_series |= (*sink)->thread_names;
	vec_for_each(rule, &targeting->rules) {
		if (relabel_check_choices(rule, config->frequency, config->types, &cause))
			return fail(error, "%s, line %zu: %s", config->path, rule->line,
				    cause.text);
	}
	if (strlen(targeting->containers.root ?: "") >= QUERY_PATH_MAX ||
	    strlen(targeting->containers.docker_directory ?: "") >= QUERY_PATH_MAX ||
	    strlen(targeting->kubernetes.pods_directory ?: "") >= QUERY_PATH_MAX)
		return fail(error, "root, docker_dir and pods_dir take paths under %d bytes",
			    QUERY_PATH_MAX);
	if (schema_check_file("root", targeting->containers.root, &cause))
		return fail(error, "containers: %s", cause.text);
	if (schema_check_file("pods_dir", targeting->kubernetes.pods_directory, &cause))
		return fail(error, "kubernetes: %s", cause.text);
	return 0;
}

static int finish_events(struct config *config, struct error *error)
{
	vec_for_each(text, &config->event_texts) {
		if (event_list_add(&config->events, *text, error))
			return -1;
	}
	config->types |= event_list_types(&config->events, ~0U);
	config->targeting.kernel_budget = config->targeting.event_budget * KERNEL_HITS_PER_UPROBE;
	return 0;
}

static int finish(struct config *config, struct error *error)
{
	struct error cause;

	for (size_t i = 0; i < config->sinks.len; i++) {
		if (finish_sink(config, i, &cause))
			return fail(error, "sink %s: %s", config->sinks.at[i]->name, cause.text);
	}
	vec_for_each(directory, &config->debug_directories) {
		if (access(*directory, X_OK))
			return fail(error, "cannot use the debug directory %s: %m", *directory);
	}
	config->debuginfod.cache =
		arena_adopt(&config->arena, xasprintf("%s/debuginfod", config->state_directory));
	if (check_listen(&config->listen, &cause))
		return fail(error, "listen: %s", cause.text);
	return finish_events(config, error) ?: finish_targeting(config, error);
}

struct config *config_load(const struct config_source *source, bool *bad_flag, struct error *error)
{
	struct config *config = config_new();

	*bad_flag = false;
	config->path = source->path;
	if (!config->path && source->scope != CONFIG_FLAGS_ONLY &&
	    !access(CONFIG_DEFAULT_PATH, geteuid() ? R_OK : F_OK))
		config->path = CONFIG_DEFAULT_PATH;
	if (!config->path || !document_apply(config, source->scope == CONFIG_PATHS_ONLY, error)) {
		*bad_flag = overrides_apply(config, source, error);
		if (!*bad_flag && !finish(config, error))
			return config;
	}
	config_release(config);
	return NULL;
}

struct config *config_hold(struct config *config)
{
	if (config)
		__atomic_add_fetch(&config->references, 1, __ATOMIC_RELAXED);
	return config;
}

void config_release(struct config *config)
{
	if (!config || __atomic_sub_fetch(&config->references, 1, __ATOMIC_ACQ_REL))
		return;
	vec_for_each(sink, &config->sinks)
		schema_free((*sink)->kind->keys, *sink);
	vec_free(&config->sinks);
	relabel_free(&config->targeting.rules);
	vec_for_each(endpoint, &config->targeting.endpoints)
		schema_free(endpoint_keys, endpoint);
	vec_free(&config->targeting.endpoints);
	schema_free(config_keys, config);
	arena_free(&config->arena);
	free(config);
}

struct source_config config_sampling(const struct config *config)
{
	struct source_config source = {
		.name = source_names[config->source],
		.cgroup_fd = -1,
		.period_ns = NS_PER_SEC / config->frequency,
		.stack_size = roundup(config->stack_size, WORD_SIZE),
		.ring_size = config->ring_size,
		.left_out = cpus_left_out(&config->cpus),
		.native_only = config->native_only,
		.types = config->types,
		.events = config->events,
		.ticks_by_cycles = config->cpu_event == CPU_EVENT_CYCLES,
		.selective = relabel_may_drop(&config->targeting.rules),
	};

	source.events.at[source.events.len++] = &exceptions_event;
	source.events.at[source.events.len++] = &alloc_event;
	return source;
}
