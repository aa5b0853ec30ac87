// SPDX-License-Identifier: Apache-2.0
#include "collect/collector.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/procfs.h"
#include "collect/pipeline.h"

#define QUIET_TICK_MS 2000 /* a filling ring or any side-band record wakes the loop sooner */
#define TICK_MS 100
#define RECORD_TICK_MS 300
#define SNAPSHOTS_MAX_NS (4 * NS_PER_MS) /* the longest that a drain is put off for them */
#define HURRY_TICK_MS 2 /* while probes or walkers go in, or open waits are listed */
#define AFTER_SPAWN_NS (2 * NS_PER_SEC) /* a new process may be gone before a quiet tick */
#define CLOSING_MAX_NS (3 * NS_PER_SEC)
#define TYPES_WITH_OPEN_WAITS (TYPE_BIT(TYPE_BLOCK) | TYPE_BIT(TYPE_MUTEX) | TYPE_BIT(TYPE_WALL))
#define MIN_DRAIN_GAP_NS (2 * NS_PER_MS) /* batches a storm of side-band */

static void report_events(struct collector *collector, struct interval *first)
{
	for (struct interval *at = first; at; at = at->next) {
		const char *note = source_note(collector->source, at->type, at->began_at);

		if (note)
			interval_add_note(at, "%s", note);
	}
	user_events_report(&collector->user_events, first);
	first->stats.stopped_events = collector->paused_events + collector->user_events.detached;
	collector->paused_events = collector->user_events.detached = 0;
}

static struct interval *end_interval(struct collector *collector)
{
	struct interval *interval = collector_peek(collector);
	struct interval *heap = interval_of(interval, TYPE_HEAP);

	if (heap)
		heaps_report(&collector->heaps, heap);
	dumps_report(&collector->dumps, interval, true);
	interval->stats.detached_heaps = collector->heaps.detached;
	collector->heaps.detached = 0;
	report_events(collector, interval);
	if (collector->unwalked)
		interval_add_note(
			interval,
			"%s's frames are native only (the kernel module would name its functions)",
			collector->unwalked->name);
	scrape_list_fill(&collector->targets, interval);
	return open_profiles_end(&collector->profiles, collector->profiles.all.at[0],
				 collector->stopped_at, &collector->targets.lost_labels);
}

/* With no relabel rules, a target's processes are all watched at once, before they are sampled. */
static void start_probes(struct collector *collector, const struct targeting *targeting)
{
	const struct source_config *config = source_configuration(collector->source);
	struct control *control = source_control(collector->source);
	bool at_once = config->types & types_with_uprobes(config) && !targeting->rules.len &&
		       !targeting->endpoints.len;
	pid_list pids = { 0 };

	heaps_restart(&collector->heaps, config->types & TYPE_BIT(TYPE_HEAP) ? control : NULL);
	user_events_restart(&collector->user_events, config, control);
	dumps_restart(&collector->dumps, config);
	if (at_once && (config->scope == SCOPE_COMMAND || config->scope == SCOPE_TREE))
		scope_list(config, &pids);
	else if (at_once && config->scope == SCOPE_CGROUP)
		scope_list_cgroup(config->cgroup_fd, ".", &pids);
	vec_for_each(task, &pids) {
		pid_t pid = config->scope == SCOPE_CGROUP ? procfs_leader(*task) : *task;

		/* The process must be known, or its watch would end at once. */
		processes_sampled(&collector->processes, pid);
		heaps_choose(&collector->heaps, pid, NULL);
		user_events_choose(&collector->user_events, pid, NULL);
	}
	vec_free(&pids);
}

static void start_walkers(struct collector *collector)
{
	const struct source_config *config = source_configuration(collector->source);
	struct control *control = source_control(collector->source);

	collector->jit_unwinder.off = config->native_only;
	collector->walkers.chosen = config->scope == SCOPE_TREE ? config->pid : 0;
	collector->notes_unwalked = !control && config->one_off && !config->native_only;
	collector->binaries.without_walkers = !control || !control->walking;
	walkers_restart(&collector->walkers, control && control->walking ? control : NULL);
}

void collector_prepare_process(void)
{
	struct rlimit files;

	prctl(PR_SET_DUMPABLE, 0);
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static int check_environment(struct error *error)
{
	int scratch;

	if (!procfs_is_ours())
		return fail(
			error,
			"/proc is missing, or is that of another PID namespace (mount this one's, as unshare --mount-proc does)");
	scratch = scratch_open(error);
	return scratch < 0 ? -1 : close(scratch);
}

struct collector *collector_open(const struct source_config *config,
				 const struct targeting *targeting,
				 const text_list *debug_directories, struct error *error)
{
	struct collector *collector;
	struct source *source;
	struct pool *quick;

	if (check_environment(error))
		return NULL;
	quick = pool_new(debug_directories);
	pool_warm(quick);
	source = source_open(config, error);
	if (!source) {
		pool_free(quick);
		return NULL;
	}
	/* A command may soon delete its first files, so wait until a helper can open them. */
	while (config->scope == SCOPE_COMMAND && pool_busy(quick))
		pool_run(quick, TICK_MS);
	collector = xzalloc(sizeof(*collector));
	collector->source = source;
	collector->period_ns = config->period_ns;
	collector->accept_until = UINT64_MAX;
	collector->last_spawn_at = now_ns();
	collector->deferred.one_off = config->one_off;
	collector->awaiting_exec = config->scope == SCOPE_COMMAND ? config->pid : 0;
	open_profiles_init(&collector->profiles, source);
	collector->quick = quick;
	collector->pool = pool_new(debug_directories);
	collector->rules = rules_new();
	workers_init(&collector->workers);
	binaries_init(&collector->binaries, collector->pool, collector->quick);
	collector->binaries.without_heaps =
		config->one_off && !(config->types & TYPE_BIT(TYPE_HEAP));
	processes_init(&collector->processes, &collector->binaries, &collector->workers, config);
	collector->page_ins = (struct work_queue){ &page_in_work, .workers = &collector->workers };
	collector->walkers.processes = &collector->processes;
	open_waits_init(&collector->open_waits, &collector->workers);
	contexts_init(&collector->contexts, &collector->workers);
	jit_unwinder_init(&collector->jit_unwinder, &collector->functions, &collector->workers);
	targets_init(&collector->targets, collector->quick, &collector->processes.reader);
	heaps_init(&collector->heaps, &collector->processes, &collector->targets, collector->quick,
		   config->one_off);
	collector->user_events = (struct user_events){ .processes = &collector->processes,
						       .targets = &collector->targets,
						       .pool = collector->pool,
						       .quick = collector->quick };
	collector->dumps = (struct dumps){ .processes = &collector->processes,
					   .targets = &collector->targets,
					   .handler = pipeline_on_dump,
					   .context = collector };
	collector_retarget(collector, targeting);
	start_probes(collector, targeting);
	start_walkers(collector);
	return collector;
}

void collector_retarget(struct collector *collector, const struct targeting *targeting)
{
	threads_forget_all(&collector->clocks);
	collector->heaps.budget = targeting->heap_budget;
	collector->user_events.budget = targeting->event_budget;
	collector->kernel_budget = targeting->kernel_budget;
	targets_configure(&collector->targets, targeting, collector->source);
}

static void drain_until(struct collector *collector, uint64_t until)
{
	collector->drained_at = now_ns();
	source_drain_until(collector->source, until, pipeline_on_event, collector);
	if (collector->drained_at - collector->swept_at > NS_PER_SEC) {
		processes_sweep(&collector->processes, collector->drained_at);
		threads_sweep(&collector->clocks, collector->drained_at);
		jit_unwinder_sweep(&collector->jit_unwinder, collector->drained_at);
		targets_tick(&collector->targets, collector->drained_at);
		collector->paused_events +=
			source_check_events(collector->source, collector->kernel_budget);
		collector->swept_at = collector->drained_at;
	}
}

static void drain(struct collector *collector)
{
	drain_until(collector, UINT64_MAX);
}

/*
 * Gives the JIT worker a moment to take its snapshots, so that known code can be unwound in the
 * ring. Rings that fill fast get less time, and side-band none. Returns the time to drain until.
 */
static uint64_t await_snapshots(struct collector *collector)
{
	struct pollfd wake = { .fd = collector->workers.wake, .events = POLLIN };
	uint64_t began = now_ns();
	uint64_t deadline = began + MIN(SNAPSHOTS_MAX_NS, (began - collector->drained_at) / 4);

	if (source_has_sideband(collector->source) ||
	    !jit_unwinder_refresh(&collector->jit_unwinder))
		return UINT64_MAX;
	for (uint64_t now = began; collector->jit_unwinder.reads && now < deadline;
	     now = now_ns()) {
		ppoll(&wake, 1, &(struct timespec){ 0, (long)(deadline - now) }, NULL);
		workers_sweep(&collector->workers, wake.revents);
		jit_unwinder_receive(&collector->jit_unwinder);
	}
	return began;
}

/* A sample that resumes may ask for another file, so the pool runs after it as well as before. */
static void run_helpers(struct collector *collector, bool is_woken)
{
	workers_sweep(&collector->workers, is_woken);
	pool_run(collector->quick, 0);
	pool_run(collector->pool, 0);
	jit_unwinder_receive(&collector->jit_unwinder);
	work_queue_poll(&collector->page_ins);
	deferred_resume(&collector->deferred, true, pipeline_resume, collector);
	expected_files_run(&collector->expected_files);
	walkers_run(&collector->walkers);
	contexts_run(&collector->contexts);
	if (deferred_has_spare_room(&collector->deferred) &&
	    open_waits_ask(&collector->open_waits, source_control(collector->source)))
		drain(collector);
	open_waits_run(&collector->open_waits, pipeline_on_open_wait, collector);
	jit_unwinder_send(&collector->jit_unwinder);
	if (!collector->stopped_at)
		dumps_run(&collector->dumps);
	heaps_run(&collector->heaps);
	user_events_run(&collector->user_events);
	binaries_refresh_kernel(&collector->binaries, collector->stopped_at);
	if (pool_busy(collector->quick))
		pool_run(collector->quick, 0);
	if (pool_busy(collector->pool))
		pool_run(collector->pool, 0);
}

/* How long samples may lie in the rings, unless JIT code needs them sooner. */
static uint64_t tick_ms(const struct collector *collector)
{
	if (now_ns() < collector->last_spawn_at + AFTER_SPAWN_NS || collector->deferred.first ||
	    collector->workers.pending || pool_busy(collector->pool) || pool_busy(collector->quick))
		return TICK_MS;
	return source_configuration(collector->source)->one_off ? RECORD_TICK_MS : QUIET_TICK_MS;
}

bool collector_poll(struct collector *collector, int fd, uint64_t most_ns)
{
	bool hurry = open_waits_busy(&collector->open_waits) || collector_is_attaching(collector);
	uint64_t tick =
		MIN(tick_ms(collector) * NS_PER_MS, jit_unwinder_tick_ns(&collector->jit_unwinder));
	uint64_t rest = now_ns() - collector->drained_at;
	uint64_t pause = MIN(hurry ? HURRY_TICK_MS * NS_PER_MS : tick - MIN(rest, tick),
			     MIN(most_ns, dumps_rest_ns(&collector->dumps)));
	struct timespec wait = { (time_t)(pause / NS_PER_SEC), (long)(pause % NS_PER_SEC) };
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = pool_fd(collector->pool), .events = POLLIN },
		{ .fd = pool_fd(collector->quick), .events = POLLIN },
		{ .fd = collector->workers.wake, .events = POLLIN },
		{ .fd = source_fd(collector->source), .events = POLLIN },
	};
	struct pollfd *rings = &fds[ARRAY_SIZE(fds) - 1];

	ppoll(fds, ARRAY_SIZE(fds), &wait, NULL);
	rest = now_ns() - collector->drained_at;
	if (rings->revents && rest < MIN_DRAIN_GAP_NS) {
		wait = (struct timespec){ 0, (long)(MIN_DRAIN_GAP_NS - rest) };
		rings->revents = ppoll(fds, rings - fds, &wait, NULL) ? 0 : POLLIN;
	}
	if (rings->revents || rest >= tick)
		drain_until(collector, await_snapshots(collector));
	run_helpers(collector, fds[3].revents);
	return fds[0].revents;
}

bool collector_is_attaching(const struct collector *collector)
{
	return heaps_busy(&collector->heaps) || walkers_busy(&collector->walkers) ||
	       collector->expected_files.unread.len || user_events_busy(&collector->user_events) ||
	       (source_configuration(collector->source)->one_off &&
		dumps_are_starting(&collector->dumps));
}

void collector_expect(struct collector *collector, const char *program)
{
	user_events_expect(&collector->user_events, collector->awaiting_exec, program);
	collector->expected_files.binaries = &collector->binaries;
	collector->expected_files.task = collector->awaiting_exec;
	if (!collector->binaries.without_walkers)
		expected_files_add(&collector->expected_files, program);
}

int collector_check_probes(const struct collector *collector, struct error *error)
{
	return user_events_check(&collector->user_events, error);
}

void collector_close_interval(struct collector *collector)
{
	if (collector_types(collector) & TYPES_WITH_OPEN_WAITS)
		collector->open_waits.until = now_ns();
	dumps_close(&collector->dumps);
}

bool collector_is_closing_interval(const struct collector *collector)
{
	return open_waits_busy(&collector->open_waits) || deferred_has_open(&collector->deferred) ||
	       dumps_are_closing(&collector->dumps);
}

static void note_unlisted_waits(struct collector *collector)
{
	for (struct interval *at = collector_peek(collector); at; at = at->next) {
		if (TYPE_BIT(at->type) & TYPES_WITH_OPEN_WAITS)
			interval_add_note(
				at,
				"the %s profile lacks some waits that had not ended, as listing them took over %d s (profile fewer threads)",
				profile_types[at->type].name, (int)(CLOSING_MAX_NS / NS_PER_SEC));
	}
}

/* Lists the unfinished waits, which the module cannot do once the session has stopped. */
static void list_last_waits(struct collector *collector)
{
	uint64_t deadline = now_ns() + CLOSING_MAX_NS;

	collector_close_interval(collector);
	while ((open_waits_busy(&collector->open_waits) || dumps_are_closing(&collector->dumps)) &&
	       now_ns() < deadline)
		collector_poll(collector, -1, UINT64_MAX);
	if (collector->open_waits.until)
		note_unlisted_waits(collector);
	collector->open_waits.until = 0;
}

void collector_stop(struct collector *collector, int fd)
{
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = pool_fd(collector->pool), .events = POLLIN },
		{ .fd = pool_fd(collector->quick), .events = POLLIN },
		{ .fd = collector->workers.wake, .events = POLLIN },
	};
	uint64_t asked_at = now_ns();

	if (collector_types(collector) & TYPES_WITH_OPEN_WAITS)
		collector->ends_at = asked_at;
	list_last_waits(collector);
	source_stop(collector->source);
	collector->stopped_at = asked_at;
	drain(collector);
	for (;;) {
		run_helpers(collector, true);
		if (fds[0].revents ||
		    (!collector->deferred.first && !collector->binaries.kernel->busy &&
		     !collector->binaries.kernel_wanted))
			break;
		poll(fds, ARRAY_SIZE(fds), pool_busy(collector->pool) ? TICK_MS : 1);
	}
	deferred_resume(&collector->deferred, false, pipeline_resume, collector);
}

static void sweep_binaries(struct collector *collector)
{
	uint64_t now = now_ns();

	processes_mark(&collector->processes, now);
	deferred_mark(&collector->deferred, now);
	dumps_mark(&collector->dumps, now);
	heaps_mark(&collector->heaps, now);
	open_profiles_mark(&collector->profiles, now);
	binaries_sweep(&collector->binaries, now);
	functions_sweep(&collector->functions, now);
	contexts_sweep(&collector->contexts, now);
}

struct interval *collector_take(struct collector *collector)
{
	struct interval *interval;

	if (!collector->stopped_at)
		drain(collector);
	sweep_binaries(collector);
	pool_rest(collector->pool);
	interval = end_interval(collector);
	open_profiles_begin(&collector->profiles, collector->profiles.all.at[0]);
	return interval;
}

void collector_keep_tids(struct collector *collector)
{
	collector->keeps_tids = true;
}

void collector_limit_size(struct collector *collector, size_t size)
{
	collector->profiles.size_limit = size;
}

void collector_begin_again(struct collector *collector)
{
	drain(collector);
	deferred_resume(&collector->deferred, false, pipeline_resume, collector);
	collector_peek(collector)->is_discarded = true;
	interval_free(end_interval(collector));
	open_profiles_begin(&collector->profiles, collector->profiles.all.at[0]);
}

bool collector_has_deferred(const struct collector *collector)
{
	return collector->deferred.first;
}

bool collector_is_reading_kallsyms(const struct collector *collector)
{
	return collector->binaries.kernel->busy;
}

struct interval *collector_switch(struct collector *collector, const struct source_config *config,
				  const struct targeting *targeting, struct error *error)
{
	struct interval *interval;
	struct source *source;

	list_last_waits(collector);
	source = source_open(config, error);
	if (!source)
		return NULL;
	collector->accept_until = now_ns();
	source_stop(collector->source);
	drain(collector);
	interval = end_interval(collector);
	open_profiles_switch(&collector->profiles, source);
	source_close(collector->source);

	collector->source = source;
	collector->period_ns = config->period_ns;
	collector->processes.want_all = config->scope == SCOPE_HOST && !config->selective;
	collector_retarget(collector, targeting);
	start_probes(collector, targeting);
	start_walkers(collector);
	collector->accept_after = collector->last_spawn_at = collector->accept_until;
	collector->accept_until = UINT64_MAX;
	open_profiles_begin(&collector->profiles, collector->profiles.all.at[0]);
	return interval;
}

/* A new session gets rings that suit the new rate, but would end the watches of uprobes. */
struct interval *collector_change_rate(struct collector *collector,
				       const struct source_config *config,
				       const struct targeting *targeting, struct error *error)
{
	struct interval *interval;

	if (!(collector_types(collector) &
	      types_with_uprobes(source_configuration(collector->source))) ||
	    !source_set_period(collector->source, config->period_ns))
		return collector_switch(collector, config, targeting, error);
	interval = collector_take(collector);
	collector->period_ns = config->period_ns;
	collector_retarget(collector, targeting);
	return interval;
}

struct open_profile *collector_begin_profile(struct collector *collector, const char *service)
{
	drain(collector);
	return open_profiles_open(&collector->profiles, service, false);
}

struct interval *collector_end_profile(struct collector *collector,
				       struct open_profile *open_profile)
{
	struct interval *interval;

	drain(collector);
	interval = open_profiles_end(&collector->profiles, open_profile, 0,
				     &collector->targets.lost_labels);
	open_profiles_close(&collector->profiles, open_profile);
	return interval;
}

struct interval *collector_renew_profile(struct collector *collector,
					 struct open_profile **open_profile, bool with_heaps)
{
	struct interval *ended = NULL, *heap;

	if (*open_profile) {
		heap = interval_of((*open_profile)->interval, TYPE_HEAP);
		if (heap && with_heaps)
			heaps_report(&collector->heaps, heap);
		if (with_heaps)
			dumps_report(&collector->dumps, (*open_profile)->interval, false);
		ended = collector_end_profile(collector, *open_profile);
	} else {
		drain(collector);
	}
	*open_profile = open_profiles_open(&collector->profiles, NULL, true);
	return ended;
}

json_t *collector_targets(struct collector *collector)
{
	drain(collector);
	return targets_list(&collector->targets);
}

struct interval *collector_peek(const struct collector *collector)
{
	return collector->profiles.all.at[0]->interval;
}

uint64_t collector_began_at(const struct collector *collector)
{
	return collector->profiles.all.at[0]->began_at;
}

type_set collector_types(const struct collector *collector)
{
	return source_configuration(collector->source)->types;
}

const struct error *collector_fallback(const struct collector *collector)
{
	return source_fallback(collector->source);
}

void collector_close(struct collector *collector)
{
	if (!collector)
		return;
	source_close(collector->source);
	pool_free(collector->quick);
	pool_free(collector->pool);
	deferred_resume(&collector->deferred, false, NULL, NULL);
	open_waits_free(&collector->open_waits);
	work_queue_close(&collector->page_ins);
	dumps_free(&collector->dumps);
	heaps_free(&collector->heaps);
	user_events_free(&collector->user_events);
	open_profiles_free(&collector->profiles);
	jit_unwinder_free(&collector->jit_unwinder);
	vec_free(&collector->expected_files.unread);
	walkers_restart(&collector->walkers, NULL);
	functions_sweep(&collector->functions, UINT64_MAX);
	contexts_free(&collector->contexts);
	request_free(&collector->request_labels);
	merge_scratch_free(&collector->merge_scratch);
	vec_free(&collector->labels);
	targets_free(&collector->targets);
	processes_free(&collector->processes);
	workers_free(&collector->workers);
	threads_forget_all(&collector->clocks);
	binaries_free(&collector->binaries);
	vec_free(&collector->frames);
	rules_free(collector->rules);
	free(collector);
}
