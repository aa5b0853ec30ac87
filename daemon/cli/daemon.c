// SPDX-License-Identifier: Apache-2.0
/* pyroprof daemon: reads the options and the config, and calls main_loop_run(). */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/settings.h"
#include "model/meta_labels.h"
#include "lifecycle/lifecycle.h"
#include "lifecycle/main_loop.h"
#include "sink/sink.h"
#include "source/backend.h"

struct daemon {
	struct config_source source;
	const char *cgroup;
	uint64_t pid;
	bool check, watch_config;
};

/* clang-format off */
#define OWNER struct daemon
static const struct option_row options[] = {
	{ "check", 0, NULL, "check the config, and exit", SETS(check, FLAG) },
	{ "watch-config", 0, NULL, "reload when the config file changes, as on SIGHUP",
	  SETS(watch_config, FLAG) },
	{ "listen", 0, "ADDRESS", "serve pull requests and metrics on PORT (loopback) or HOST:PORT",
	  SETTING("listen.address") },
	{ "label", 0, "NAME=VALUE", "add a label to every profile; may be repeated",
	  SETTING("labels") },
	{ "interval", 0, "TIME", "the length of each profile (default: 15s)", SETTING("interval") },
	{ "spool-size", 0, "SIZE", "the most disk for what awaits delivery (default: 512M)",
	  SETTING("spool.max_size") },
	{ "type", 't', "TYPES", "any of cpu (default), block, mutex, runqueue, wall, faults, heap, alloc, goroutine and exceptions",
	  SETTING("profile_types"), .suggest = suggest_sampled_types },
	{ "heap-budget", 0, "N", "stop watching a heap at N calls a second (default: 20000)",
	  SETTING("heap_budget") },
	{ "event", 'e', "EVENT", "also sample this event, " EVENT_HELP "; may be repeated",
	  SETTING("events"), .suggestions = EVENT_SUGGESTIONS },
	{ "event-budget", 0, "N", "stop probing a process at N hits a second, and pause a kernel event at "
	  "ten times that on one CPU (default: 20000)", SETTING("event_budget") },
	{ "pid", 'p', "PID", "profile only this process and its children, until it ends",
	  SETS(pid, COUNT) },
	{ "cgroup", 0, "PATH", "profile only this cgroup and those below it", SETS(cgroup, TEXT) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof daemon",
	.synopsis = "[OPTION...]",
	.about =
		"Profiles the host until it is stopped, and delivers every interval to each sink.\n"
		"With no sink it writes to archive/ in the state directory. Flags beat the config.\n"
		"SIGHUP reloads the config, and SIGTERM flushes and exits.\n"
		"It fetches debug files only from the config's debuginfod.urls, never DEBUGINFOD_URLS.\n",
	.epilogue = "Example: pyroprof daemon --pyroscope http://localhost:4040 --label env=prod\n",
	.tables = { state_options, sink_options, options, sampling_options },
	.no_operands = "it takes options only; give a config with -c FILE",
};

static void warn_of_unchosen(const struct config *config)
{
	const struct source_config sampling = config_sampling(config);
	type_set types = config->types & types_with_uprobes(&sampling) & ~TYPE_BIT(TYPE_HEAP);
	char names[TYPES_TEXT_SIZE];

	vec_for_each(rule, &config->targeting.rules) {
		if (rule->action == ACTION_LABELMAP ||
		    !strcmp(rule->target_label ?: "", CHOICE_TYPES))
			return;
	}
	if (types)
		log_warning(
			"no process is probed for %s, since no rule chooses one (add a rule that sets " CHOICE_TYPES
			", or give -p or --cgroup)",
			types_list(types, names));
}

static int check(struct config *config)
{
	struct error error;
	int status = exit_status(lifecycle_check(config, &error), &error);
	char types[TYPES_TEXT_SIZE];

	if (config->types & ~perf_backend.types &
		    ~event_list_types(&config->events, perf_backend.event_kinds) &&
	    !strcmp(config_sampling(config).name, perf_backend.name))
		log_warning(
			"the perf source samples only %s, counters and tracepoints (for the other types, use the module)",
			types_list(perf_backend.types, types));
	if (status == EXIT_SUCCESS) {
		printf("%s is valid\n", config->path ?: "the config");
		vec_for_each(sink, &config->sinks)
			printf("sink %s: %s\n", (*sink)->name, (*sink)->target);
	}
	config_release(config);
	return status;
}

int daemon_main(int argc, char **argv)
{
	struct source_config target = { .cgroup_fd = -1 };
	struct daemon daemon = { 0 };
	int status = options_parse(&usage, &daemon, argc, argv);
	struct config_watch watch = { 0 };
	struct config *config = NULL;

	sinks_prepare();
	if (status == PROCEED && daemon.pid && daemon.cgroup)
		status = usage_error(&usage, "give only one of -p and --cgroup");
	if (status == PROCEED && !target_select(&target, daemon.pid, daemon.cgroup))
		status = EXIT_FAILURE;
	if (daemon.watch_config)
		config_watch_start(&watch, daemon.source.path ?: CONFIG_DEFAULT_PATH);
	if (status == PROCEED)
		config = settings_load(&daemon.source, &status);
	if (config && target.scope == SCOPE_HOST)
		warn_of_unchosen(config);
	if (config)
		status = daemon.check ? check(config)
				      : main_loop_run(config, &daemon.source, &target, watch);
	close_fd(&target.cgroup_fd);
	vec_free(&daemon.source.overrides);
	return status;
}
