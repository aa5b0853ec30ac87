// SPDX-License-Identifier: Apache-2.0
/* pyroprof doctor: checks the host, the config and the service, and takes real samples. */
#include <stdarg.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/cost_text.h"
#include "cli/doctor.h"
#include "cli/settings.h"
#include "collect/collector.h"
#include "service/status_socket.h"
#include "sink/sink.h"

static const struct usage usage = {
	.command = "pyroprof doctor",
	.synopsis = "[OPTION...]",
	.about =
		"Checks headers, DKMS, the module and its signature, lockdown, versions, kallsyms,\n"
		"cgroups, each sink and the running daemon, and profiles itself for a moment. It\n"
		"gives the daemon's cost, or else that of its own sampling. A sink gets an empty\n"
		"request. It changes nothing, and prints a fix for each problem. The exit status is\n"
		"1 if a check fails, as one does when perf stands in for the module.\n",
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

static void report_cost(const json_t *cost, const char *of_trial, struct findings *findings)
{
	char *rate, *memory, *interrupts;

	findings->check = "cost";
	if (!cost) {
		if (of_trial)
			finding(findings, GRADE_OK, "of the sampling above, with its start-up: %s",
				of_trial);
		return;
	}
	rate = cost_text_rate(cost);
	memory = cost_text_memory(cost);
	interrupts = cost_text_interrupts(cost);
	finding(findings, GRADE_OK, "of the daemon: %s; %s%s%s", rate, memory,
		interrupts ? "; " : "", interrupts ?: "");
	free(rate);
	free(memory);
	free(interrupts);
}

static void check_daemon(const struct config *config, const char *trial_cost,
			 struct findings *findings)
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
	report_cost(json_object_get(status, "cost"), trial_cost, findings);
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
		char *trial_cost;

		check_sinks(config, &findings);
		trial_cost = doctor_take_samples(config, &findings);
		check_daemon(config, trial_cost, &findings);
		free(trial_cost);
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
