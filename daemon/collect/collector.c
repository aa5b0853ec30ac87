// SPDX-License-Identifier: Apache-2.0
#include "collect/collector.h"

#include <poll.h>
#include <unistd.h>

#include "collect/waiting.h"
#include "process/clocks.h"
#include "process/procfs.h"
#include "profile/labels.h"

#define TICK_MS 100
#define MIN_DRAIN_GAP_NS (2 * NS_PER_MS) /* batches a storm of side-band */

/* An interval that is being filled. */
struct tap {
	struct interval *interval;
	char *service; /* or NULL, for all */
	uint64_t began_at;
	struct losses losses; /* the collector's, when it began */
};

struct collector {
	struct source *source;
	struct pool *pool;
	struct pool *quick; /* for what must not wait behind parsing; for a command, @pool itself */
	struct binaries binaries;
	struct processes processes;
	struct clocks clocks;
	struct targets targets;
	struct rules *rules;
	frame_list frames;
	struct waiting_room waiting;
	VEC(struct tap *) taps; /* the first is that of collector_take() */
	struct losses earlier_losses; /* of the sources that were replaced */
	uint64_t period_ns;
	uint64_t heed_after, heed_until; /* while two sources overlap, each has its own time */
	uint64_t drained_at, swept_at, stopped_at;
};

static struct losses losses_so_far(struct collector *collector)
{
	struct tally sum = { .losses = collector->earlier_losses };

	tally_add(&sum, &(struct tally){ .losses = source_losses(collector->source) });
	return sum.losses;
}

static void begin_interval(struct collector *collector, struct tap *tap)
{
	tap->interval = xzalloc(sizeof(*tap->interval));
	tap->interval->source = source_name(collector->source);
	tap->interval->period_ns = collector->period_ns;
	tap->interval->start_ns = clock_ns(CLOCK_REALTIME);
	tap->began_at = now_ns();
}

static struct interval *end_interval(struct collector *collector, struct tap *tap)
{
	struct interval *interval = tap->interval;
	struct losses now = losses_so_far(collector), *losses = &interval->tally.losses;

	for (size_t i = 0; i < LOSS_CAUSES; i++)
		losses->samples[i] = now.samples[i] - tap->losses.samples[i];
	losses->ns = now.ns - tap->losses.ns;
	losses->cpu_failures = now.cpu_failures - tap->losses.cpu_failures;
	losses->cgroup_misses = now.cgroup_misses - tap->losses.cgroup_misses;
	losses->throttles = now.throttles - tap->losses.throttles;
	tap->losses = now;
	/* Nobody knows whose the lost samples were. */
	if (tap->service)
		*losses = (struct losses){ 0 };
	interval->duration_ns = (collector->stopped_at ?: now_ns()) - tap->began_at;
	interval_seal(interval, &collector->targets.lost_labels);
	return interval;
}

static int check_surroundings(struct error *error)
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
				 const directory_list *debug_directories, struct error *error)
{
	struct collector *collector;
	struct source *source;
	struct pool *quick;

	if (check_surroundings(error))
		return NULL;
	quick = pool_new(debug_directories);
	pool_warm(quick);
	source = source_open(config, error);
	if (!source) {
		pool_free(quick);
		return NULL;
	}
	collector = xzalloc(sizeof(*collector));
	collector->source = source;
	collector->period_ns = config->period_ns;
	collector->heed_until = UINT64_MAX;
	vec_push(&collector->taps, xzalloc(sizeof(struct tap)));
	begin_interval(collector, collector->taps.at[0]);
	collector->quick = quick;
	collector->pool = config->scope == SCOPE_COMMAND ? quick : pool_new(debug_directories);
	collector->rules = rules_new();
	binaries_init(&collector->binaries, collector->pool, collector->quick);
	processes_init(&collector->processes, &collector->binaries, config);
	targets_init(&collector->targets, collector->quick);
	collector_retarget(collector, targeting);
	return collector;
}

void collector_retarget(struct collector *collector, const struct targeting *targeting)
{
	clocks_forget_all(&collector->clocks);
	targets_configure(&collector->targets, targeting, collector->source);
}

static void add_to_taps(struct collector *collector, struct claim *claim, const struct walk *walk,
			enum walk_end end)
{
	bool folded;
	const packed_pairs *labels =
		targets_label(&collector->targets, claim->target, &claim->owner, &folded);
	const char *service =
		collector->taps.len > 1 ? packed_get(labels, PROFILE_LABEL_SERVICE) : "";

	vec_for_each(tap, &collector->taps) {
		if ((*tap)->service && strcmp((*tap)->service, service) != 0)
			continue;
		interval_add((*tap)->interval, &claim->owner, labels, walk, end, claim->weight_ns);
		(*tap)->interval->tally.folded += folded;
	}
}

static bool count_sample(void *context, struct claim *claim, struct walk *walk)
{
	struct collector *collector = context;
	enum walk_end end;

	if (!claim->weight_ns)
		claim->weight_ns = targets_admit(&collector->targets, claim->target, walk->sample);
	if (!claim->weight_ns)
		return false;
	end = unwind(walk);
	if (end != END_WAITING)
		add_to_taps(collector, claim, walk, end);
	return end == END_WAITING;
}

static void resume_waiting(struct collector *collector, bool may_wait)
{
	waiting_resume(&collector->waiting, may_wait, count_sample, collector);
}

static struct owner owner_of(struct collector *collector, const struct process *process,
			     const struct event *event)
{
	const struct sample *sample = &event->sample;
	const char *thread = sample->comm;
	struct owner owner = {
		.pid = event->pid,
		.kernel_thread = sample->kernel_thread || process->kernel_thread,
	};

	if (!*thread)
		thread = processes_thread_name(&collector->processes, event->tid);
	if (!*thread)
		thread = process->comm;
	memcpy(owner.thread, thread, strnlen(thread, COMM_SIZE - 1));
	/* The sample's own name is the fresher, as side-band comes a little after a rename. */
	if (event->pid != event->tid && process->comm[0])
		thread = process->comm;
	memcpy(owner.process, thread, strnlen(thread, COMM_SIZE - 1));
	return owner;
}

static void on_sample(struct collector *collector, const struct event *event)
{
	struct process *process = processes_sampled(&collector->processes, event->pid);
	struct sample weighed = event->sample, *sample = &weighed;
	struct claim claim = { .owner = owner_of(collector, process, event) };
	struct walk walk = {
		.rules = collector->rules,
		.space = process->space,
		.sample = sample,
		.task = event->tid,
		.may_wait = waiting_has_room(&collector->waiting, sample),
		.frames = &collector->frames,
	};

	weighed.weight_ns = clocks_weigh(&collector->clocks, event, collector->period_ns);
	collector->frames.len = 0;
	for (size_t i = 0; i < sample->kernel_depth; i++) {
		uint64_t address = sample->kernel_frames[i] - (i > 0);

		vec_push(&collector->frames,
			 { binaries_kernel_edition(&collector->binaries, address), address });
	}
	claim.target = targets_find(&collector->targets, event, process, &claim.owner);
	if ((walk.may_wait && target_is_pending(claim.target)) ||
	    count_sample(collector, &claim, &walk))
		waiting_add(&collector->waiting, &claim, &walk);
	process->wanted = target_is_pending(claim.target) || claim.target->ruling.stride;
}

static void on_event(void *context, const struct event *event)
{
	struct collector *collector = context;

	if (event->type == EVENT_SAMPLE && event->time <= collector->heed_after)
		targets_notice(&collector->targets, event);
	if (event->type < EVENT_GAP &&
	    (event->time <= collector->heed_after || event->time > collector->heed_until))
		return;
	if (event->type == EVENT_EXIT || event->type == EVENT_FORK)
		clocks_forget(&collector->clocks, event->tid);
	else if (event->type == EVENT_GAP)
		clocks_forget_all(&collector->clocks);
	if (event->type == EVENT_SAMPLE)
		on_sample(collector, event);
	else if (event->type == EVENT_MODULE_LOADED)
		binaries_kernel_changed(&collector->binaries);
	else
		processes_apply(&collector->processes, event);
}

static void drain(struct collector *collector)
{
	collector->drained_at = now_ns();
	source_drain(collector->source, on_event, collector);
	if (collector->drained_at - collector->swept_at > NS_PER_SEC) {
		processes_sweep(&collector->processes, collector->drained_at);
		targets_tick(&collector->targets, collector->drained_at);
		collector->swept_at = collector->drained_at;
	}
}

/* A sample that resumes may ask for another file, so the pool runs after it as well as before. */
static void run_helpers(struct collector *collector)
{
	pool_run(collector->quick, 0);
	pool_run(collector->pool, 0);
	resume_waiting(collector, true);
	binaries_refresh_kernel(&collector->binaries, collector->stopped_at);
	if (pool_busy(collector->quick))
		pool_run(collector->quick, 0);
	if (pool_busy(collector->pool))
		pool_run(collector->pool, 0);
}

bool collector_poll(struct collector *collector, int fd, uint64_t most_ns)
{
	struct timespec wait = { .tv_nsec = (long)MIN(TICK_MS * NS_PER_MS, most_ns) };
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = pool_fd(collector->pool), .events = POLLIN },
		{ .fd = pool_fd(collector->quick), .events = POLLIN },
		{ .fd = source_fd(collector->source), .events = POLLIN },
	};
	uint64_t rest;

	ppoll(fds, ARRAY_SIZE(fds), &wait, NULL);
	rest = now_ns() - collector->drained_at;
	if (fds[3].revents && rest < MIN_DRAIN_GAP_NS) {
		wait.tv_nsec = (long)(MIN_DRAIN_GAP_NS - rest);
		fds[3].revents = ppoll(fds, 3, &wait, NULL) ? 0 : POLLIN;
	}
	if (fds[3].revents || rest >= TICK_MS * NS_PER_MS)
		drain(collector);
	run_helpers(collector);
	return fds[0].revents;
}

void collector_stop(struct collector *collector, int fd)
{
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = pool_fd(collector->pool), .events = POLLIN },
		{ .fd = pool_fd(collector->quick), .events = POLLIN },
	};

	source_stop(collector->source);
	collector->stopped_at = now_ns();
	drain(collector);
	for (;;) {
		run_helpers(collector);
		if (fds[0].revents ||
		    (!collector->waiting.first && !collector->binaries.kernel->busy &&
		     !collector->binaries.kernel_wanted))
			break;
		poll(fds, ARRAY_SIZE(fds), pool_busy(collector->pool) ? TICK_MS : 1);
	}
	resume_waiting(collector, false);
}

static void sweep_binaries(struct collector *collector)
{
	uint64_t now = now_ns();

	processes_touch(&collector->processes, now);
	waiting_touch(&collector->waiting, now);
	vec_for_each(tap, &collector->taps)
		interval_touch((*tap)->interval, now);
	binaries_sweep(&collector->binaries, now);
}

struct interval *collector_take(struct collector *collector)
{
	struct interval *interval;

	if (!collector->stopped_at)
		drain(collector);
	sweep_binaries(collector);
	interval = end_interval(collector, collector->taps.at[0]);
	begin_interval(collector, collector->taps.at[0]);
	return interval;
}

bool collector_is_naming_kernel(const struct collector *collector)
{
	return collector->binaries.kernel->busy;
}

struct interval *collector_switch(struct collector *collector, const struct source_config *config,
				  const struct targeting *targeting, struct error *error)
{
	struct source *source = source_open(config, error);
	struct interval *interval;

	if (!source)
		return NULL;
	collector->heed_until = now_ns();
	source_stop(collector->source);
	drain(collector);
	interval = end_interval(collector, collector->taps.at[0]);
	collector->earlier_losses = collector->taps.at[0]->losses;
	source_close(collector->source);

	collector->source = source;
	collector->period_ns = config->period_ns;
	collector->processes.want_all = config->scope == SCOPE_HOST && !config->selective;
	collector_retarget(collector, targeting);
	collector->heed_after = collector->heed_until;
	collector->heed_until = UINT64_MAX;
	begin_interval(collector, collector->taps.at[0]);
	return interval;
}

struct tap *collector_tap(struct collector *collector, const char *service)
{
	struct tap *tap = xzalloc(sizeof(*tap));

	drain(collector);
	tap->service = service ? xasprintf("%s", service) : NULL;
	tap->losses = losses_so_far(collector);
	begin_interval(collector, tap);
	vec_push(&collector->taps, tap);
	return tap;
}

struct interval *collector_untap(struct collector *collector, struct tap *tap)
{
	struct interval *interval;

	drain(collector);
	interval = end_interval(collector, tap);
	for (size_t i = collector->taps.len; i--;) {
		if (collector->taps.at[i] == tap)
			vec_remove(&collector->taps, i);
	}
	free(tap->service);
	free(tap);
	return interval;
}

json_t *collector_targets(struct collector *collector)
{
	drain(collector);
	return targets_list(&collector->targets);
}

const struct interval *collector_peek(const struct collector *collector)
{
	return collector->taps.at[0]->interval;
}

static bool discard(void *context, struct claim *claim, struct walk *walk)
{
	(void)context, (void)claim, (void)walk;
	return false;
}

void collector_close(struct collector *collector)
{
	if (!collector)
		return;
	source_close(collector->source);
	if (collector->quick != collector->pool)
		pool_free(collector->quick);
	pool_free(collector->pool);
	waiting_resume(&collector->waiting, false, discard, NULL);
	interval_free(collector->taps.at[0]->interval);
	free(collector->taps.at[0]);
	vec_free(&collector->taps);
	targets_free(&collector->targets);
	processes_free(&collector->processes);
	clocks_forget_all(&collector->clocks);
	binaries_free(&collector->binaries);
	vec_free(&collector->frames);
	free(collector->rules);
	free(collector);
}
