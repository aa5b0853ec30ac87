// SPDX-License-Identifier: Apache-2.0
#include "cli/host_events.h"

#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "source/control.h"
#include "source/tracefs.h"
#include "source/triggers.h"

static void print_counters(bool in_software, const char *heading)
{
	struct counter_name counter;
	int first_error = 0;
	size_t count = 0;

	printf("%s:\n", heading);
	for (size_t i = 0; counter_name_at(i, &counter); i++) {
		int number;

		if ((counter.perf_type == PERF_TYPE_SOFTWARE) != in_software)
			continue;
		number = trigger_try_counter(counter.perf_type, counter.config);
		first_error = first_error ?: number;
		count += !number || number == EBUSY;
		if (!number || number == EBUSY)
			printf("  %s%s\n", counter.name,
			       number ? " (another user has the counter)" : "");
	}
	if (!count)
		printf("  none: %s\n", first_error == ENOENT
					       ? "the CPU or the hypervisor offers none"
					       : trigger_explain(KIND_COUNTER, first_error));
	else if (!in_software)
		printf("  rCODE, with a code in hexadecimal from the CPU's manual\n");
}

static void print_tracepoints(void)
{
	struct error error;
	const char *events = tracefs_events(&error);
	glob_t found = { 0 };
	char *pattern;

	printf("Tracepoints:\n");
	if (!events) {
		printf("  none: %s\n", error.text);
		return;
	}
	pattern = xasprintf("%s/*/*/id", events);
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *rest = found.gl_pathv[i] + strlen(events) + 1, *group = strsep(&rest, "/");
		char *name = xasprintf("%s:%s", group, strsep(&rest, "/"));

		if (!tracepoint_feeds_itself(name))
			printf("  tracepoint:%s\n", name);
		free(name);
	}
	globfree(&found);
	free(pattern);
}

static void print_functions(void)
{
	static const struct {
		uint32_t feature;
		const char *form, *lacks;
	} rows[] = {
		{ PYROPROF_FEATURE_KPROBES, "kprobe:FUNCTION, for a function in /proc/kallsyms",
		  "CONFIG_KPROBES" },
		{ PYROPROF_FEATURE_UPROBES, "uprobe:FILE:FUNCTION", "CONFIG_UPROBE_EVENTS" },
		{ PYROPROF_FEATURE_UPROBES, "usdt:FILE:PROVIDER:NAME", "CONFIG_UPROBE_EVENTS" },
	};
	struct control control = { 0 };
	struct error error;

	printf("Functions:\n");
	if (control_open(&control, &error))
		printf("  none: %s\n", error.text);
	for (size_t i = 0; control.features & PYROPROF_FEATURE_TRIGGERS && i < ARRAY_SIZE(rows);
	     i++) {
		if (control.features & rows[i].feature)
			printf("  %s\n", rows[i].form);
		else
			printf("  no %.*s: the kernel lacks %s\n", (int)strcspn(rows[i].form, ":"),
			       rows[i].form, rows[i].lacks);
	}
	control_close(&control);
}

void host_events_print(void)
{
	print_counters(false, "Hardware counters");
	print_counters(true, "Software counters");
	print_functions();
	print_tracepoints();
}

void host_events_check(struct findings *findings)
{
	int number = trigger_try_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	struct control control = { 0 };
	struct error error, ignored;
	bool has_module = !control_open(&control, &ignored);
	uint32_t lacking = has_module ? ~control.features : 0;
	bool has_tracefs = tracefs_events(&error);

	control_close(&control);
	/* No profile needs any of these unless it asks, so their absence is no fault. */
	finding(findings, GRADE_OK, "%s; %s%s; %s%s%s",
		!number		   ? "hardware counters"
		: number == EBUSY  ? "another user has the hardware counters"
		: number == EACCES ? "hardware counters are not permitted"
				   : "no hardware counters, as in most VMs",
		has_tracefs ? "tracepoints" : "no tracepoints: ", has_tracefs ? "" : error.text,
		!has_module			     ? "no functions without the module"
		: lacking & PYROPROF_FEATURE_KPROBES ? "no kernel functions (CONFIG_KPROBES)"
						     : "kernel functions",
		!has_module			     ? ""
		: lacking & PYROPROF_FEATURE_UPROBES ? "; no user functions (CONFIG_UPROBE_EVENTS)"
						     : "; user functions",
		lacking & PYROPROF_FEATURE_SEMAPHORES ? "; no USDT semaphores (Linux 4.20)" : "");
}
