// SPDX-License-Identifier: Apache-2.0
/* The trial in which `doctor` profiles a busy thread of its own, and measures what that costs. */
#include <inttypes.h>
#include <unistd.h>

#include "base/thread.h"
#include "cli/cost_text.h"
#include "cli/doctor.h"
#include "collect/collector.h"
#include "service/cost.h"
#include "source/affinity.h"

#define TRIAL_CPU_NS (500 * NS_PER_MS)
#define TRIAL_HZ 199
#define POLL_NS (50 * NS_PER_MS)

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

/* Stores its CPU time in *@used, which is atomic, as it ends. */
static void *spin(void *used)
{
	uint64_t ns;

	while ((ns = clock_ns(CLOCK_THREAD_CPUTIME_ID)) < TRIAL_CPU_NS)
		;
	__atomic_store_n((uint64_t *)used, ns, __ATOMIC_RELAXED);
	return NULL;
}

/* Returns the busy thread's CPU time. */
static uint64_t sample_busy_thread(struct collector *collector)
{
	uint64_t used = 0;
	pthread_t thread = thread_start("pyroprof-trial", spin, &used);

	while (!__atomic_load_n(&used, __ATOMIC_RELAXED))
		collector_poll(collector, -1, POLL_NS);
	pthread_join(thread, NULL);
	collector_stop(collector, -1);
	return used;
}

/* @other_ns is the CPU time that this process has spent on anything but profiling. */
static char *describe_cost(uint64_t other_ns, uint64_t samples, uint64_t frequency)
{
	struct cost cost = cost_now();
	double sample_us = (double)cost.cpu_ns[COST_KERNEL] / 1000 / (double)MAX(samples, 1);
	char *summary, *text;
	json_t *figures;

	cost.cpu_ns[COST_DAEMON] -= other_ns;
	figures = cost_json(&cost, NULL);
	summary = cost_text_summary(figures, "doctor");
	json_decref(figures);
	if (!cost.kernel_timed || !samples)
		return summary;
	text = xasprintf(
		"%s; the kernel took %.1f us a sample, or %.2f millicores a busy CPU at %" PRIu64
		" Hz",
		summary, sample_us, sample_us * (double)frequency / 1000, frequency);
	free(summary);
	return text;
}

char *doctor_take_samples(const struct config *config, struct findings *findings)
{
	struct source_config sampling = config_sampling(config);
	const struct targeting everything = { .max_series = config->targeting.max_series };
	uint64_t other_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	struct collector *collector;
	struct interval *interval;
	struct error error;
	char *cost;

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
		return NULL;
	}
	other_ns += sample_busy_thread(collector);
	interval = collector_take(collector);
	report_trial(interval, findings);
	cost = describe_cost(other_ns, interval->stats.samples, config->frequency);
	interval_free(interval);
	collector_close(collector);
	return cost;
}
