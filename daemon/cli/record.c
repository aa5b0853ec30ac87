// SPDX-License-Identifier: Apache-2.0
#include "cli/record.h"

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/procfs.h"
#include "cli/commands.h"
#include "cli/cost_text.h"
#include "cli/debuginfod_options.h"
#include "cli/named_target.h"
#include "report/coverage.h"
#include "report/type_files.h"
#include "service/cost.h"
#include "source/affinity.h"
#include "symbolize/stripped.h"
#include "symbolize/symbolize.h"

#define PROGRESS_NS (250 * NS_PER_MS)
#define ATTACH_MAX_NS (30 * NS_PER_SEC)
#define TITLE_MAX 200
#define MEMORY_PER_INTERVAL_BYTE 4 /* the profile and its output are made beside the interval */

static int choose_target(struct record *record)
{
	int status = PROCEED;

	if (!target_select(&record->source, record->pid, record->cgroup) ||
	    (record->name && !target_select_name(&record->source, record->name)) ||
	    (record->unit && !target_select_unit(&record->source, record->unit, &record->arena)))
		return EXIT_FAILURE;
	if (record->command)
		status = launch_prepare(&record->launch, record->command);
	if (record->command && !record->all && record->source.scope == SCOPE_HOST) {
		record->source.scope = SCOPE_COMMAND;
		record->source.pid = record->launch.pid;
	}
	return status;
}

static char *make_title(const struct record *record)
{
	const struct source_config *source = &record->source;
	struct procfs_stat stat = { 0 };
	char text[TITLE_MAX] = "";

	if (record->unit)
		return xasprintf("unit %s", record->unit);
	if (source->more_pids.len)
		return xasprintf("%s (%zu processes)", record->name, source->more_pids.len + 1);
	if (source->scope == SCOPE_CGROUP)
		return xasprintf("cgroup %s", source->cgroup_path);
	if (source->scope == SCOPE_TREE) {
		procfs_stat(source->pid, &stat);
		return xasprintf("%s (process %d)", stat.comm, source->pid);
	}
	if (record->all || !record->command) {
		gethostname(text, sizeof(text) - 1);
		return xasprintf("host %s", text);
	}
	/* Omit the arguments: they may hold secrets, and profiles get shared. */
	return xasprintf("%s", basename(record->command[0]));
}

static int open_signals(void)
{
	static const int wanted[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		struct sigaction action;

		/* Under nohup, a hang-up is not to end the recording. */
		sigaction(wanted[i], NULL, &action);
		if (wanted[i] != SIGHUP || action.sa_handler != SIG_IGN)
			sigaddset(&set, wanted[i]);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
	return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Returns whether the user asked to stop. */
static bool read_signals(struct record *record)
{
	struct signalfd_siginfo info;
	bool stop = false;

	while (read(record->signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		stop = true;
		if (info.ssi_code != SI_KERNEL)
			record->stop_signal = (int)info.ssi_signo;
	}
	return stop;
}

static bool target_ended(struct record *record)
{
	return record->command ? launch_reap(&record->launch) : scope_has_ended(&record->source);
}

static uint64_t count_samples(const struct collector *collector)
{
	struct sample_stats stats = { 0 };

	stats_add_all(&stats, collector_peek(collector));
	return stats.samples;
}

/* Warns if the target runs on CPUs that are left out. Finding descendants scans all of /proc. */
static void check_placement(struct record *record, bool with_descendants)
{
	struct source_config target = record->source;

	if (target.scope == SCOPE_COMMAND && with_descendants)
		target.scope = SCOPE_TREE;
	if (!record->warned_of_cpus && (with_descendants || target.scope == SCOPE_COMMAND))
		record->warned_of_cpus = placement_warn(&record->placement, &target);
}

static void sample_until_done(struct record *record, struct collector *collector, uint64_t start)
{
	uint64_t checked = 0, placed = 0;

	for (;;) {
		uint64_t elapsed = now_ns() - start;
		uint64_t left = record->duration_ns ? record->duration_ns - elapsed : UINT64_MAX;
		bool signalled;

		record->timed_out = record->duration_ns && elapsed >= record->duration_ns;
		if (record->timed_out)
			return;
		signalled = collector_poll(collector, record->signals, left);
		if (signalled && read_signals(record))
			return;
		if (!signalled && elapsed - checked < PROGRESS_NS)
			continue;
		/* Scan descendants at doubling intervals, and before the command is reaped. */
		check_placement(record, elapsed >= 2 * placed);
		if (elapsed >= 2 * placed)
			placed = elapsed;
		record->target_ended = target_ended(record);
		if (record->target_ended)
			return;
		checked = elapsed;
		log_progress("recording: %.1f s, %" PRIu64 " samples (Ctrl-C to finish)",
			     (double)elapsed / NS_PER_SEC, count_samples(collector));
	}
}

/* A helper's exit raises SIGCHLD too, which must not end a wait that only the user may end. */
static void watch_sigchld(int signals, bool watched)
{
	sigset_t set;

	sigprocmask(SIG_BLOCK, NULL, &set);
	if (!watched)
		sigdelset(&set, SIGCHLD);
	signalfd(signals, &set, 0);
}

/* perf stops counting a task partway through its exit, but the command's rusage has it all. */
static void count_unsampled(const struct record *record, struct interval *interval)
{
	struct losses *losses = &interval->stats.losses;
	uint64_t missing = losses_unsampled(record->launch.cpu_ns / interval->period_ns,
					    interval->stats.samples + losses_total(losses));

	if (record->source.scope != SCOPE_COMMAND || interval->cpus_left_out ||
	    strcmp(interval->source, "perf") != 0)
		return;
	losses->samples[LOSS_UNSAMPLED] += missing;
	losses->weight += missing * interval->period_ns;
}

/*
 * Waits until the target's probes and walkers are in, or its files have been read. Returns when the
 * recording begins. A signal ends the wait, and stays pending for sample_until_done().
 */
static uint64_t attach(struct record *record, struct collector *collector)
{
	bool only_cpu = record->types == TYPE_BIT(TYPE_CPU), signalled = false;
	bool must_wait = record->command || record->types & types_with_uprobes(&record->source);
	uint64_t deadline = now_ns() + ATTACH_MAX_NS;

	if (profiles_command(record)) {
		char *program = launch_find_program(record->command[0]);

		collector_expect(collector, program);
		free(program);
	}
	if (!must_wait && !(only_cpu && collector_is_attaching(collector)))
		return collector_began_at(collector);
	watch_sigchld(record->signals, false);
	while (!signalled && collector_is_attaching(collector) && now_ns() < deadline)
		signalled = collector_poll(collector, record->signals, UINT64_MAX);
	watch_sigchld(record->signals, true);
	if (now_ns() >= deadline && collector_is_attaching(collector))
		log_warning(
			"its files are not yet read, so early samples will lack allocations, events or names");
	/* The samples so far lack interpreter frames. They are dropped, unless there will be no
	 * more. */
	if (only_cpu && !profiles_command(record) &&
	    (record->command || (!signalled && !scope_has_ended(&record->source))))
		collector_begin_again(collector);
	return now_ns();
}

/* Returns NULL, with the exit status in *@status, if nothing could be recorded. */
static struct interval *collect(struct record *record, int *status)
{
	struct interval *interval = NULL;
	struct collector *collector;
	struct error error;
	uint64_t start;

	*status = EXIT_FAILURE;
	collector_prepare_process();
	/* The command has been forked already, so it keeps its own affinity. */
	affinity_avoid(&(struct affinity){ 0 }, &record->source.left_out, false);
	collector = collector_open(&record->source, &record->targeting,
				   &record->config->debug_directories, &error);
	if (!collector) {
		log_error("%s", error.text);
		return NULL;
	}
	collector_limit_size(collector, record->memory_limit / MEMORY_PER_INTERVAL_BYTE /
						__builtin_popcountll(record->types));
	record->signals = open_signals();
	collector_keep_tids(collector);
	start = attach(record, collector);
	if (record->source.scope != SCOPE_COMMAND)
		check_placement(record, true);
	if (collector_check_probes(collector, &error)) {
		log_error("%s", error.text);
	} else if (!record->command || launch_release(&record->launch, record->command[0])) {
		sample_until_done(record, collector, record->command ? now_ns() : start);
		log_progress("symbolizing");
		watch_sigchld(record->signals, false);
		collector_stop(collector, record->signals);
		interval = collector_take(collector);
		count_unsampled(record, interval);
		cost_now(); /* notes the peak of memory, before the rings and tables go */
	} else {
		*status = record->launch.status;
	}
	collector_close(collector);
	malloc_trim(0);
	close_fd(&record->signals);
	return interval;
}

static char *describe_run(const struct interval *interval)
{
	const struct cost cost = cost_now();
	json_t *figures = cost_json(&cost, NULL);
	char *summary = cost_text_summary(figures, "record");
	char *text = xasprintf("; %s source; cost %s", interval->source, summary);

	json_decref(figures);
	free(summary);
	return text;
}

/* Warns of what holds for the whole recording. */
static void warn_of_gaps(const struct record *record, const struct interval *first)
{
	struct sample_stats stats = { 0 };
	const struct losses *losses = &stats.losses;

	for (const struct interval *at = first; at; at = at->next) {
		if (record->types & TYPE_BIT(at->type))
			stats_add(&stats, &at->stats);
	}
	if (losses->samples[LOSS_RING_FULL])
		log_warning(
			"samples came faster than they were read, and show as " PROFILE_FRAME_LOST
			" (lower -F, or raise --ring-size)");
	if (stats.ends[END_MEMORY])
		log_warning(
			"there were too many distinct stacks for the limit on memory, so later ones are cut short (raise --memory-limit, lower -F, or record for less time)");
	if (first->stats.losses.table_misses)
		log_warning(
			"the module had no room for some threads, blocks or frees, so totals are off (profile fewer processes, or raise --ring-size)");
	if (first->stats.losses.cpu_failures)
		log_warning(
			"a CPU came online and could not be sampled, so its time is missing (see dmesg)");
	if (losses->samples[LOSS_UNSAMPLED])
		log_warning(
			"perf gave no samples of some CPU time, as of short-lived processes, which shows as " PROFILE_FRAME_LOST
			" (run as root or raise ulimit -l, raise -F, or use the module)");
	if (losses->throttles)
		log_warning(
			"the kernel throttled sampling, so totals are low (lower -F, or raise the sysctl kernel.perf_event_max_sample_rate)");
	if (first->cpus_left_out && !record->warned_of_cpus)
		log_info("CPUs left out: %s (--cpus all includes them)", first->cpus_left_out);
}

static bool is_last_type(const struct record *record, enum profile_type type)
{
	return record->types >> type == 1;
}

/* The last type's line ends with what holds for the whole recording. */
static void sum_up(const struct record *record, const struct interval *interval)
{
	const char *path = record->results[interval->type].path;
	const char *name = profile_types[interval->type].name;
	const char *subject = path ?: has_several_types(record) ? name : NULL;
	char *stats = stats_format(&interval->stats);
	char *ending = is_last_type(record, interval->type) ? describe_run(interval) : NULL;
	bool is_empty = !interval->stats.samples && !interval->stats.losses.weight &&
			!record->warned_of_cpus;

	vec_for_each(note, &interval->notes)
		log_warning("%s", *note);
	if (is_empty && interval->type == TYPE_CPU)
		log_warning("the target was never found on a CPU (record for longer, or raise -F)");
	else if (is_empty)
		log_warning("the target had no event of the type %s (record for longer)", name);
	log_info("%s%s%s%s%s", path ? "wrote " : "", subject ?: "", subject ? ": " : "", stats,
		 ending ?: "");
	free(stats);
	free(ending);
}

static void fetch_debug_files(struct record *record, const struct interval *first,
			      const struct symbolizer *symbolizer)
{
	struct debuginfod *client = debuginfod_new(&record->servers);

	if (!client)
		return;
	vec_push(&record->config->debug_directories, record->servers.cache);
	for (const struct interval *at = first; at; at = at->next)
		stripped_fetch(client, at, symbolizer);
	debuginfod_wait(client);
	for (const struct interval *at = first; at; at = at->next)
		stripped_fetch(client, at, symbolizer);
	debuginfod_free(client);
}

static bool write_profile(struct record *record, enum profile_type type, struct profile *profile)
{
	const struct coverage coverage = {
		.runs = profiles_command(record) && record->target_ended,
		.one_tree = profiles_command(record) || record->source.scope == SCOPE_TREE,
	};
	char *title = has_several_types(record)
			      ? xasprintf("%s: %s", record->title, profile_types[type].name)
			      : xasprintf("%s", record->title);
	struct view_options view = record->view;
	struct error error;
	int result;

	view.title = title;
	view.sample_type = record_sample_type(record, type);
	coverage_mark(profile, &coverage);
	log_progress("writing");
	if (!record->output_path && record->types & (TYPE_BIT(type) - 1))
		putchar('\n');
	result = output_write(record->results[type].output, profile, &view, &error);
	if (result)
		log_error("%s", error.text);
	free(title);
	return !result;
}

/* A type that cannot be written does not keep the others from being written. */
static bool write_profiles(struct record *record, struct interval *first)
{
	struct symbolizer symbolizer = {
		.pool = pool_new(&record->config->debug_directories),
		.lines = record->config->with_lines ? LINES_NOW : LINES_NONE,
		.with_threads = true,
		.lock_functions = &record->config->lock_functions,
		.idle_functions = &record->config->idle_functions,
		.without_idle = record->without_idle,
	};
	struct table stripped = { 0 };
	type_set written = 0;

	fetch_debug_files(record, first, &symbolizer);
	for (struct interval *at = first; at; at = at->next) {
		struct profile *profile;

		if (!(record->types & TYPE_BIT(at->type)))
			continue;
		profile = symbolize_interval(at, &symbolizer);
		/* The helpers and the samples are freed before the output takes its own memory. */
		if (is_last_type(record, at->type))
			pool_free(symbolizer.pool);
		stripped_log(at, record->servers.urls.len, &stripped);
		interval_free_samples(at);
		written |= write_profile(record, at->type, profile) ? TYPE_BIT(at->type) : 0;
		profile_free(profile);
	}
	table_free(&stripped);
	if (written)
		warn_of_gaps(record, first);
	for (const struct interval *at = first; at; at = at->next) {
		if (written & TYPE_BIT(at->type))
			sum_up(record, at);
	}
	return written == record->types;
}

static bool open_output(struct record *record, enum profile_type type)
{
	const char *path = record->output_path;
	struct error error;

	if (path)
		record->results[type].path = has_several_types(record) ? type_file_path(path, type)
								       : xasprintf("%s", path);
	record->results[type].output = output_open(record->results[type].path, &error);
	if (!record->results[type].output)
		log_error("%s", error.text);
	return record->results[type].output;
}

static bool open_outputs(struct record *record)
{
	for_each_type(type) {
		if (record->types & TYPE_BIT(type) && !open_output(record, type))
			return false;
	}
	return true;
}

/* A heap comes with its managed allocations, if there were any. Returns false on failure. */
static bool add_implied(struct record *record, struct interval *first)
{
	const struct interval *alloc = interval_of(first, TYPE_ALLOC);

	if (!alloc || record->types & TYPE_BIT(TYPE_ALLOC) ||
	    !(alloc->stats.samples || alloc->notes.len))
		return true;
	record->types |= TYPE_BIT(TYPE_ALLOC);
	if (open_output(record, TYPE_ALLOC))
		return true;
	record->types &= ~TYPE_BIT(TYPE_ALLOC);
	return false;
}

static int run(struct record *record)
{
	int status = choose_target(record);
	struct interval *interval = NULL;
	bool written;

	if (status == PROCEED) {
		record->title = make_title(record);
		interval = collect(record, &status);
	}
	if (!interval) {
		launch_end(&record->launch, SIGKILL);
		return status;
	}
	written = add_implied(record, interval);
	written &= write_profiles(record, interval);
	interval_free(interval);
	record->timed_out &= !launch_reap(&record->launch);
	launch_end(&record->launch, record->timed_out ? SIGTERM : record->stop_signal);
	if (!written)
		return EXIT_FAILURE;
	return record->timed_out ? EXIT_SUCCESS : record->launch.status;
}

int record_main(int argc, char **argv)
{
	struct record record = { .flags.scope = CONFIG_FLAGS_ONLY, .source.cgroup_fd = -1 };
	int status = record_parse(&record, argc, argv);

	if (status == PROCEED) {
		debuginfod_read_environment(&record.servers, &record.arena);
		status = open_outputs(&record) ? run(&record) : EXIT_FAILURE;
	}
	for_each_type(type) {
		output_close(record.results[type].output);
		free(record.results[type].path);
	}
	free(record.title);
	vec_free(&record.source.more_pids);
	placement_free(&record.placement);
	vec_free(&record.servers.urls);
	arena_free(&record.arena);
	close_fd(&record.source.cgroup_fd);
	config_release(record.config);
	vec_free(&record.flags.overrides);
	return status;
}
