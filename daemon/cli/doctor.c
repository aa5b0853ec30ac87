// SPDX-License-Identifier: Apache-2.0
/* pyroprof doctor: checks the host, the config and the service, and takes real samples. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/doctor.h"
#include "cli/settings.h"
#include "collect/collector.h"
#include "service/status_socket.h"
#include "sink/sink.h"
#include "source/affinity.h"

#define TRIAL_CPU_NS (500 * NS_PER_MS)
#define TRIAL_HZ 199

static const struct usage usage = {
	.command = "pyroprof doctor",
	.synopsis = "[OPTION...]",
	.about =
		"Checks headers, DKMS, the module and its signature, lockdown, versions, kallsyms,\n"
		"cgroups, each sink and the running daemon, and profiles itself for a moment. A sink\n"
		"gets an empty request. It changes nothing, and prints a fix for each problem. The\n"
		"exit status is 1 if a check fails, as one does when perf stands in for the module.\n",
	.tables = { state_options, sink_options },
	.no_operands = "it takes options only",
};

static void finish_line(const char *format, va_list args)
{
	vprintf(format, args);
	putchar('\n');
	fflush(stdout);
}

void finding(struct findings *findings, enum grade grade, const char *format, ...)
{
	static const char *const words[GRADE_COUNT] = { "ok", "warn", "FAIL" };
	va_list args;

	findings->counts[grade]++;
	printf("%-4s  %-9s  ", words[grade], findings->check);
	va_start(args, format);
	finish_line(format, args);
	va_end(args);
}

void finding_fix(const char *format, ...)
{
	va_list args;

	printf("%-15s  fix: ", "");
	va_start(args, format);
	finish_line(format, args);
	va_end(args);
}

static void check_sinks(const struct config *config, struct findings *findings)
{
	findings->check = "sink";
	vec_for_each(sink, &config->sinks) {
		struct error error;
		bool failed = sink_probe(*sink, &error);

		finding(findings, failed ? GRADE_FAILURE : GRADE_OK, "%s, %s: %s", (*sink)->name,
			(*sink)->target,
			failed			  ? error.text
			: (*sink)->kind->is_local ? "writable"
						  : "it answers");
		if (failed)
			finding_fix(
				"fix the sink's settings or its server; profiles wait in the spool");
	}
}

static void report_trial(const struct interval *interval, struct findings *findings)
{
	const struct sample_stats *stats = &interval->stats;
	char *text = stats_format(stats);
	bool whole = 2 * stats->ends[END_ROOT] > stats->samples;
	bool module = !strcmp(interval->source, "module");

	finding(findings, whole && module ? GRADE_OK : GRADE_FAILURE, "from the %s source%s: %s",
		interval->source, module ? "" : ", which is the fallback", text);
	if (!module)
		finding_fix("fix what failed above, and leave source at auto in the config");
	else if (!whole)
		finding_fix("see why stacks are missing or cut, with: pyroprof record -a -d 5s");
	free(text);
}

static void take_samples(const struct config *config, struct findings *findings)
{
	struct source_config sampling = config_sampling(config);
	const struct targeting everything = { .max_series = config->targeting.max_series };
	uint64_t until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + TRIAL_CPU_NS;
	struct collector *collector;
	struct interval *interval;
	struct error error;

	sampling.scope = SCOPE_TREE;
	sampling.pid = getpid();
	sampling.period_ns = NS_PER_SEC / TRIAL_HZ;
	sampling.selective = false;
	sampling.types = TYPE_BIT(TYPE_CPU);
	/* Keep this thread off the isolated CPUs, and sample all the others. */
	sampling.left_out = cpus_isolated();
	affinity_avoid(&(struct affinity){ 0 }, &sampling.left_out, false);
	findings->check = "sample";
	collector = collector_open(&sampling, &everything, &config->debug_directories, &error);
	if (!collector) {
		finding(findings, GRADE_FAILURE, "%s", error.text);
		return;
	}
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until)
		collector_poll(collector, -1, 0);
	collector_stop(collector, -1);
	interval = collector_take(collector);
	report_trial(interval, findings);
	interval_free(interval);
	collector_close(collector);
}

static void check_daemon(const struct config *config, struct findings *findings)
{
	struct error error;
	json_t *status = status_socket_ask(config->state_directory, SOCKET_STATUS, &error);
	const char *source = json_string_value(json_object_get(status, "source"));

	findings->check = "daemon";
	if (!source) {
		finding(findings, GRADE_WARNING, "%s", error.text);
	} else if (!strcmp(source, "module")) {
		finding(findings, GRADE_OK, "running on the module");
	} else {
		finding(findings, GRADE_FAILURE, "running on the %s source, which is the fallback",
			source);
		finding_fix("once the module is loaded: systemctl reload pyroprof");
	}
	json_decref(status);
}

static int examine(const struct config_source *source)
{
	struct findings findings = { 0 };
	struct error error;
	bool bad_flag;
	struct config *config = config_load(source, &bad_flag, &error);

	if (!config && bad_flag)
		return usage_error(&usage, "%s", error.text);
	doctor_examine_host(&findings);
	findings.check = "config";
	finding(&findings, config ? GRADE_OK : GRADE_FAILURE, "%s",
		config ? config->path ?: "no file" : error.text);
	if (config) {
		check_sinks(config, &findings);
		take_samples(config, &findings);
		check_daemon(config, &findings);
	} else {
		finding_fix(
			"fix it, with the variables that the service has; the other checks need it");
	}
	config_release(config);
	printf("\nFailures: %u. Warnings: %u.\n", findings.counts[GRADE_FAILURE],
	       findings.counts[GRADE_WARNING]);
	return findings.counts[GRADE_FAILURE] ? EXIT_FAILURE : EXIT_SUCCESS;
}

int doctor_main(int argc, char **argv)
{
	struct config_source source = { 0 };
	int status = options_parse(&usage, &source, argc, argv);

	sinks_prepare();
	collector_prepare_process();
	if (status == PROCEED)
		status = examine(&source);
	vec_free(&source.overrides);
	return status;
}
