// SPDX-License-Identifier: Apache-2.0
/* pyroprof status: asks the running daemon how it is doing. */
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/cost_text.h"
#include "cli/settings.h"
#include "pprof/value.h"
#include "service/status_socket.h"

static long long number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static long long sum(json_t *causes)
{
	long long total = 0;
	const char *cause;
	json_t *count;

	json_object_foreach(causes, cause, count)
		total += json_integer_value(count);
	return total;
}

static void print_causes(json_t *causes, const char *what)
{
	const char *cause, *lead = " (";
	json_t *count;

	printf("%lld %s", sum(causes), what);
	json_object_foreach(causes, cause, count) {
		if (!json_integer_value(count))
			continue;
		printf("%s%s: %lld", lead, cause, (long long)json_integer_value(count));
		lead = ", ";
	}
	fputs(sum(causes) ? ")" : "", stdout);
}

static void print_time(const char *before, long long seconds, const char *after)
{
	if (seconds < 120)
		printf("%s%lld s%s", before, seconds, after);
	else if (seconds < 7200)
		printf("%s%lld min%s", before, seconds / 60, after);
	else
		printf("%s%lld h%s", before, seconds / 3600, after);
}

static void print_sampling(const json_t *status)
{
	json_t *cut = json_object_get(status, "cut_stacks");
	long long whole = number(status, "whole_stacks");

	printf("Source:   %s%s, %lld Hz, in intervals of %g s\n", text(status, "source"),
	       strcmp(text(status, "source") ?: "", "perf") ? "" : " (not the module)",
	       number(status, "frequency"),
	       json_real_value(json_object_get(status, "interval_seconds")));
	if (text(status, "fallback_reason"))
		printf("          %s\n", text(status, "fallback_reason"));
	if (number(status, "frequency") < number(status, "configured_frequency"))
		printf("Budget:   the rate is down from %lld Hz, to keep within it\n",
		       number(status, "configured_frequency"));
	if (text(status, "cpus_left_out"))
		printf("CPUs:     all but %s (the key cpus, or --cpus, chooses them)\n",
		       text(status, "cpus_left_out"));
	printf("Types:    %s\n", text(status, "types") ?: "cpu");
	printf("Samples:  %lld in %lld intervals, lately %.0f a second\n",
	       number(status, "samples"), number(status, "intervals"),
	       json_real_value(json_object_get(status, "samples_per_second")));
	printf("Stacks:   %lld whole, ", whole);
	print_causes(cut, "cut");
	fputs("\nLost:     ", stdout);
	print_causes(json_object_get(status, "lost_samples"), "samples");
	printf(", %lld intervals\n", number(status, "dropped_intervals"));
	if (number(status, "stalled_seconds"))
		print_time("Stalled:  ", number(status, "stalled_seconds"),
			   " of CPU time passed while the machine stood still\n");
	if (number(status, "unnamed_samples"))
		printf("Unnamed:  %lld samples had a JIT frame that had changed or gone\n",
		       number(status, "unnamed_samples"));
	if (number(status, "folded_samples"))
		printf("Folded:   %lld samples were past the cap on series\n",
		       number(status, "folded_samples"));
	if (number(status, "detached_heaps"))
		printf("Heaps:    %lld passed heap_budget, and are no longer watched\n",
		       number(status, "detached_heaps"));
	if (number(status, "stopped_events"))
		printf("Events:   %lld were paused, or taken out of a process, for passing event_budget\n",
		       number(status, "stopped_events"));
	for (size_t i = 0; i < json_array_size(json_object_get(status, "scrapes")); i++) {
		const json_t *scrape = json_array_get(json_object_get(status, "scrapes"), i);

		printf("Scrape:   %s: %s\n", text(scrape, "url"), text(scrape, "error") ?: "ok");
	}
}

static void print_cost(const json_t *cost)
{
	char *rate = cost_text_rate(cost), *cpu = cost_text_cpu(cost, "daemon");
	char *interrupts = cost_text_interrupts(cost), *memory = cost_text_memory(cost);

	printf("Cost:     lately %s\n          in all %s\n", rate, cpu);
	if (interrupts)
		printf("          %s; the kernel's part omits interrupt entry and traps\n",
		       interrupts);
	printf("Memory:   %s\n", memory);
	free(rate);
	free(cpu);
	free(interrupts);
	free(memory);
}

static void print_spool(const json_t *spool)
{
	char used[VALUE_TEXT_SIZE], quota[VALUE_TEXT_SIZE];

	printf("Spool:    %s, %s of %s", text(spool, "path"),
	       value_format(number(spool, "bytes") + number(spool, "refused_bytes"), "bytes", used),
	       value_format(number(spool, "quota_bytes"), "bytes", quota));
	print_time(", holding ", number(spool, "seconds"), "\n");
	if (text(spool, "error"))
		printf("          %lld intervals are only in memory: %s\n",
		       number(spool, "unwritten_intervals"), text(spool, "error"));
}

static void print_sink(const json_t *sink)
{
	printf("\nSink %s: %s, %s\n", text(sink, "name"), text(sink, "target"),
	       json_is_true(json_object_get(sink, "up")) ? "ok" : "FAILING");
	printf("  Intervals:  %lld finished, backlog of %lld, %lld dropped\n",
	       number(sink, "finished_intervals"), number(sink, "backlog_intervals"),
	       number(sink, "dropped_intervals"));
	printf("  Requests:   %lld delivered, %lld to be retried, %lld refused and set aside\n",
	       number(sink, "delivered_requests"), number(sink, "failed_requests"),
	       number(sink, "refused_requests"));
	if (number(sink, "delivered_requests"))
		print_time("  Delivered:  ", number(sink, "seconds_since_delivery"), " ago\n");
	if (text(sink, "last_error")) {
		print_time("  Last error: ", number(sink, "seconds_since_error"), " ago: ");
		puts(text(sink, "last_error"));
	}
}

static void print_status(const json_t *status)
{
	const json_t *config = json_object_get(status, "config");
	const json_t *sinks = json_object_get(status, "sinks");

	printf("pyroprof %s, process %lld", text(status, "version"), number(status, "pid"));
	print_time(", up for ", number(status, "uptime_seconds"), "\n");
	printf("Config:   %s\n", text(config, "path") ?: "no file");
	if (text(config, "error"))
		printf("          the last reload failed: %s\n", text(config, "error"));
	print_sampling(status);
	if (json_object_get(status, "cost"))
		print_cost(json_object_get(status, "cost"));
	print_spool(json_object_get(status, "spool"));
	for (size_t i = 0; i < json_array_size(sinks); i++)
		print_sink(json_array_get(sinks, i));
}

static void print_labels(json_t *labels)
{
	const char *name, *lead = "  ";
	json_t *value;

	json_object_foreach(labels, name, value) {
		char printable[PAIR_VALUE_MAX + 1];

		text_printable(printable, sizeof(printable), json_string_value(value) ?: "");
		printf("%s%s=\"%s\"", lead, name, printable);
		lead = ", ";
	}
	putchar('\n');
}

static void print_target(const json_t *target)
{
	const json_t *rule = json_object_get(target, "dropped_by"),
		     *module = json_object_get(target, "module");
	double frequency = json_real_value(json_object_get(target, "frequency"));

	printf("%s in %s\n", text(target, "process") ?: "a process",
	       text(target, "cgroup") ?: "an unknown cgroup");
	print_labels(json_object_get(target, "labels"));
	if (json_is_object(rule))
		printf("  dropped by rule %lld, on line %lld (%s %s)", number(rule, "rule"),
		       number(rule, "line"), text(rule, "action"), text(rule, "regex") ?: "");
	else if (frequency > 0)
		printf("  %s at %.3g Hz, %lld samples (%s)", text(target, "state"), frequency,
		       number(target, "samples"), text(target, "types") ?: "cpu");
	else if (!strcmp(text(target, "state") ?: "", "withheld"))
		fputs("  withheld, as it is stuck and the rules need its discovered labels",
		      stdout);
	else
		fputs("  dropped, as it has no profile type", stdout);
	if (json_is_object(module))
		printf("; in its cgroup the module copied %lld and skipped %lld",
		       number(module, "copied"), number(module, "skipped"));
	putchar('\n');
}

static int show(const struct config *config, bool targets, bool as_json)
{
	struct error error;
	json_t *status = status_socket_ask(config->state_directory,
					   targets ? SOCKET_TARGETS : SOCKET_STATUS, &error);

	if (!status)
		return exit_status(-1, &error);
	if (as_json) {
		json_dumpf(status, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
		putchar('\n');
	} else if (targets) {
		for (size_t i = 0; i < json_array_size(status); i++)
			print_target(json_array_get(status, i));
		if (!json_array_size(status))
			puts("No target has been on a CPU yet.");
	} else {
		print_status(status);
	}
	json_decref(status);
	return EXIT_SUCCESS;
}

struct status_command {
	struct config_source source;
	bool targets, as_json;
};

/* clang-format off */
#define OWNER struct status_command
static const struct option_row options[] = {
	{ "targets", 0, NULL, "show each target, its labels, and the rule that dropped it",
	  SETS(targets, FLAG) },
	{ "json", 0, NULL, "print JSON", SETS(as_json, FLAG) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof status",
	.synopsis = "[OPTION...]",
	.about = "Shows the running daemon's source, rates, losses, cost, backlog and errors. The\n"
		 "exit status is 1 if no daemon answers.\n",
	.tables = { state_options, options },
	.no_operands = "it takes options only",
};

int status_main(int argc, char **argv)
{
	struct status_command command = { .source.scope = CONFIG_PATHS_ONLY };
	int status = options_parse(&usage, &command, argc, argv);
	struct config *config = status == PROCEED ? settings_load(&command.source, &status) : NULL;

	if (config)
		status = show(config, command.targets, command.as_json);
	config_release(config);
	vec_free(&command.source.overrides);
	return status;
}
