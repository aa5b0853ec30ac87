// SPDX-License-Identifier: Apache-2.0
/* Renders the status as metrics, in Prometheus's text format. */
#include <stdio.h>

#include "pull/routes.h"

/* A name that ends in _total is a counter, and any other a gauge. */
static const struct metric {
	const char *name, *section, *key, *help;
} metrics[] = {
	{ "frequency_hertz", NULL, "frequency", "Samples a second on each CPU." },
	{ "configured_frequency_hertz", NULL, "configured_frequency",
	  "The same, before a budget lowered it." },
	{ "uptime_seconds", NULL, "uptime_seconds", "Time since the daemon started." },
	{ "intervals_total", NULL, "intervals", "Intervals finished." },
	{ "dropped_intervals_total", NULL, "dropped_intervals",
	  "Intervals dropped before the spool." },
	{ "samples_total", NULL, "samples", "Samples in finished intervals." },
	{ "whole_stacks_total", NULL, "whole_stacks", "User stacks that reached their root." },
	{ "cut_stacks_total", NULL, "cut_stacks", "User stacks that did not." },
	{ "lost_samples_total", NULL, "lost_samples", "Samples that were dropped or never taken." },
	{ "stalled_seconds_total", NULL, "stalled_seconds",
	  "CPU time in which the machine stood still." },
	{ "cpu_failures_total", NULL, "cpu_failures",
	  "CPUs that came online and were not sampled." },
	{ "throttles_total", NULL, "throttles",
	  "Times that the kernel throttled the perf source." },
	{ "cgroup_misses_total", NULL, "cgroup_misses",
	  "Samples whose cgroup the module had no room for." },
	{ "unnamed_samples_total", NULL, "unnamed_samples", "Samples with an unknown JIT frame." },
	{ "folded_samples_total", NULL, "folded_samples", "Samples past the cap on series." },
	{ "table_misses_total", NULL, "table_misses",
	  "Waits, blocks and frees that the module had no room for." },
	{ "detached_heaps_total", NULL, "detached_heaps",
	  "Heaps left alone for passing their budget." },
	{ "stopped_events_total", NULL, "stopped_events",
	  "Times that an event was paused, or taken out of a process, for passing its budget." },
	{ "cpu_seconds_total", "cost", "cpu_seconds",
	  "CPU time of the module's handlers, the daemon and its helpers." },
	{ "estimated_kernel_cpu_seconds_total", "cost", "estimated_kernel_seconds",
	  "The part of the handlers' time that is estimated from some of their calls." },
	{ "longest_interrupts_off_seconds", "cost", "longest_interrupts_off_seconds",
	  "The longest that one handler has kept interrupts off." },
	{ "memory_bytes", "cost", "memory_bytes",
	  "Rings and tables in the kernel, and the processes' anonymous memory." },
	{ "peak_memory_bytes", "cost", "peak_memory_bytes", "The highest seen of each part." },
	{ "config_reloads_total", "config", "reloads", "Reloads that took effect." },
	{ "config_failed_reloads_total", "config", "failed_reloads", "Reloads that were refused." },
	{ "spool_bytes", "spool", "bytes", "Size of the spool on disk." },
	{ "spool_refused_bytes", "spool", "refused_bytes", "Size of what is set aside." },
	{ "spool_quota_bytes", "spool", "quota_bytes", "The limit of those two together." },
	{ "spool_unwritten_intervals", "spool", "unwritten_intervals",
	  "Intervals held in memory." },
	{ "sink_up", "sinks", "up", "Whether the last request was accepted." },
	{ "sink_backlog_intervals", "sinks", "backlog_intervals", "Intervals yet to be sent." },
	{ "sink_finished_intervals_total", "sinks", "finished_intervals", "Intervals done with." },
	{ "sink_dropped_intervals_total", "sinks", "dropped_intervals",
	  "Intervals lost, or partly." },
	{ "sink_delivered_requests_total", "sinks", "delivered_requests", "Requests accepted." },
	{ "sink_failed_requests_total", "sinks", "failed_requests", "Requests to be tried again." },
	{ "sink_refused_requests_total", "sinks", "refused_requests", "Requests set aside." },
};

/* @text is a word of ours or a sink's name, so it needs no escaping. */
static void print_value(FILE *out, const struct metric *metric, const char *label, const char *text,
			const json_t *value)
{
	/* A figure that is not measured has no series. */
	if (json_is_null(value))
		return;
	fprintf(out, "pyroprof_%s", metric->name);
	if (label)
		fprintf(out, "{%s=\"%s\"}", label, text);
	if (json_is_real(value))
		fprintf(out, " %.9f\n", json_real_value(value));
	else
		fprintf(out, " %" JSON_INTEGER_FORMAT "\n",
			json_integer_value(value) + json_is_true(value));
}

static void print_metric(FILE *out, const struct metric *metric, const json_t *status)
{
	const json_t *section = metric->section ? json_object_get(status, metric->section) : status;
	json_t *value = json_object_get(section, metric->key), *count;
	const char *label = metric->section && !strcmp(metric->section, "cost") ? "part" : "cause";
	const char *text;

	fprintf(out, "# HELP pyroprof_%s %s\n# TYPE pyroprof_%s %s\n", metric->name, metric->help,
		metric->name, ends_with(metric->name, "_total") ? "counter" : "gauge");
	for (size_t i = 0; i < json_array_size(section); i++) {
		const json_t *sink = json_array_get(section, i);

		print_value(out, metric, "sink", json_string_value(json_object_get(sink, "name")),
			    json_object_get(sink, metric->key));
	}
	json_object_foreach(value, text, count)
		print_value(out, metric, label, text, count);
	if (json_is_number(value))
		print_value(out, metric, NULL, NULL, value);
}

/* The reason has no control characters, so JSON quotes it as Prometheus does. */
static void print_fallback(FILE *out, const json_t *reason)
{
	fputs("# HELP pyroprof_fallback_info Why perf stands in for the module.\n"
	      "# TYPE pyroprof_fallback_info gauge\n",
	      out);
	if (!json_is_string(reason))
		return;
	fputs("pyroprof_fallback_info{reason=", out);
	json_dumpf(reason, out, JSON_ENCODE_ANY);
	fputs("} 1\n", out);
}

char *metrics_render(const json_t *status)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return xasprintf("\n");
	fprintf(out,
		"# HELP pyroprof_info The release and the source of samples.\n"
		"# TYPE pyroprof_info gauge\npyroprof_info{version=\"%s\",source=\"%s\"} 1\n",
		PYROPROF_VERSION, json_string_value(json_object_get(status, "source")));
	print_fallback(out, json_object_get(status, "fallback_reason"));
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		print_metric(out, &metrics[i], status);
	fclose(out);
	return text;
}
