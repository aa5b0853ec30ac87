// SPDX-License-Identifier: Apache-2.0
#include "collect/collector.h"

#include <poll.h>

#include "process/processes.h"

#define TICK_MS 100
#define MIN_DRAIN_GAP_NS (2 * NS_PER_MS) /* batches a storm of side-band */
#define WAITING_MAX (16 * MIB)

/* A copy of a sample, with the address space of its moment. */
struct waiting {
	struct waiting *next;
	const struct binary *awaited;
	struct space *space;
	struct owner owner;
	uint32_t task;
	size_t size;
	struct sample sample;
	uint64_t data[];
};

struct collector {
	struct source *source;
	struct pool *pool;
	struct binaries binaries;
	struct processes processes;
	struct rules *rules;
	frame_list frames;
	struct waiting *waiting;
	size_t waiting_size;
	struct interval *interval;
	struct losses losses; /* when the interval began */
	uint64_t period_ns;
	uint64_t began_at, drained_at, swept_at, stopped_at;
};

static void begin_interval(struct collector *collector)
{
	collector->interval = xzalloc(sizeof(*collector->interval));
	collector->interval->source = source_name(collector->source);
	collector->interval->period_ns = collector->period_ns;
	collector->interval->start_ns = clock_ns(CLOCK_REALTIME);
	collector->began_at = now_ns();
}

struct collector *collector_open(const struct source_config *config,
				 const directory_list *debug_directories, struct error *error)
{
	int scratch = scratch_open(error);
	struct source *source = scratch < 0 ? NULL : source_open(config, error);
	struct collector *collector;

	close_fd(&scratch);
	if (!source)
		return NULL;
	collector = xzalloc(sizeof(*collector));
	collector->source = source;
	collector->period_ns = config->period_ns;
	begin_interval(collector);
	collector->pool = pool_new(debug_directories);
	collector->rules = rules_new();
	binaries_init(&collector->binaries, collector->pool);
	processes_init(&collector->processes, &collector->binaries, config);
	return collector;
}

/* Returns the binary that the sample must wait for, or NULL once it is counted. */
static const struct binary *count_sample(struct collector *collector, const struct owner *owner,
					 struct walk *walk)
{
	const struct sample *sample = walk->sample;
	enum walk_end end;

	collector->frames.len = 0;
	for (size_t i = 0; i < sample->kernel_depth; i++) {
		uint64_t address = sample->kernel_frames[i] - (i > 0);

		vec_push(&collector->frames,
			 { binaries_kernel_edition(&collector->binaries, address), address });
	}
	walk->rules = collector->rules;
	walk->frames = &collector->frames;
	end = unwind(walk);
	if (end == END_WAITING)
		return walk->awaited;
	interval_add(collector->interval, owner, sample, &collector->frames, end);
	return NULL;
}

static const void *keep(char **to, const void *bytes, size_t size)
{
	*to += size;
	return size ? memcpy(*to - size, bytes, size) : NULL;
}

static void set_aside(struct collector *collector, struct waiting head)
{
	struct waiting *waiting = xzalloc(head.size);
	struct sample *sample = &waiting->sample;
	char *to = (char *)waiting->data;

	*waiting = head;
	sample->kernel_frames = keep(&to, sample->kernel_frames, sample->kernel_depth * WORD_SIZE);
	sample->chain = keep(&to, sample->chain, sample->chain_depth * WORD_SIZE);
	sample->stack = keep(&to, sample->stack, sample->stack_size);
	space_hold(waiting->space);
	waiting->next = collector->waiting;
	collector->waiting = waiting;
	collector->waiting_size += waiting->size;
}

static void remove_waiting(struct collector *collector, struct waiting **link)
{
	struct waiting *waiting = *link;

	*link = waiting->next;
	collector->waiting_size -= waiting->size;
	space_release(waiting->space);
	free(waiting);
}

static void resume_waiting(struct collector *collector, bool may_wait)
{
	for (struct waiting **link = &collector->waiting, *waiting; (waiting = *link);) {
		struct walk walk = {
			.space = waiting->space,
			.sample = &waiting->sample,
			.task = waiting->task,
			.may_wait = may_wait,
		};

		if (!waiting->awaited->busy || !may_wait)
			waiting->awaited = count_sample(collector, &waiting->owner, &walk);
		if (waiting->awaited)
			link = &waiting->next;
		else
			remove_waiting(collector, link);
	}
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
	const struct process *process = processes_sampled(&collector->processes, event->pid);
	const struct sample *sample = &event->sample;
	struct owner owner = owner_of(collector, process, event);
	size_t size = sizeof(struct waiting) + sample->stack_size +
		      (sample->kernel_depth + sample->chain_depth) * WORD_SIZE;
	struct walk walk = {
		.space = process->space,
		.sample = sample,
		.task = event->tid,
		.may_wait = collector->waiting_size + size <= WAITING_MAX,
	};
	const struct binary *awaited = count_sample(collector, &owner, &walk);

	if (awaited)
		set_aside(collector, (struct waiting){ NULL, awaited, process->space, owner,
						       event->tid, size, *sample });
}

static void on_event(void *context, const struct event *event)
{
	struct collector *collector = context;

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
		collector->swept_at = collector->drained_at;
	}
}

/* A sample that resumes may ask for another file, so the pool runs after it as well as before. */
static void run_helpers(struct collector *collector)
{
	pool_run(collector->pool, 0);
	resume_waiting(collector, true);
	binaries_refresh_kernel(&collector->binaries, collector->stopped_at);
	if (pool_busy(collector->pool))
		pool_run(collector->pool, 0);
}

bool collector_poll(struct collector *collector, int fd, uint64_t most_ns)
{
	uint64_t rest = now_ns() - collector->drained_at;
	bool rested = rest >= MIN_DRAIN_GAP_NS;
	uint64_t wait = MIN(rested ? TICK_MS * NS_PER_MS : MIN_DRAIN_GAP_NS - rest, most_ns);
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = pool_fd(collector->pool), .events = POLLIN },
		{ .fd = rested ? source_fd(collector->source) : -1, .events = POLLIN },
	};

	ppoll(fds, ARRAY_SIZE(fds), &(struct timespec){ .tv_nsec = (long)wait }, NULL);
	if (fds[2].revents || now_ns() - collector->drained_at >= TICK_MS * NS_PER_MS)
		drain(collector);
	run_helpers(collector);
	return fds[0].revents;
}

void collector_stop(struct collector *collector, int fd)
{
	struct pollfd fds[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = pool_fd(collector->pool), .events = POLLIN },
	};

	source_stop(collector->source);
	collector->stopped_at = now_ns();
	drain(collector);
	for (;;) {
		run_helpers(collector);
		if (fds[0].revents || (!collector->waiting && !collector->binaries.kernel->busy &&
				       !collector->binaries.kernel_wanted))
			break;
		poll(fds, ARRAY_SIZE(fds), pool_busy(collector->pool) ? TICK_MS : 0);
	}
	resume_waiting(collector, false);
}

struct interval *collector_take(struct collector *collector)
{
	struct interval *interval = collector->interval;
	struct losses now = source_losses(collector->source), *losses = &interval->tally.losses;

	for (size_t i = 0; i < LOSS_CAUSES; i++)
		losses->samples[i] = now.samples[i] - collector->losses.samples[i];
	losses->ns = now.ns - collector->losses.ns;
	losses->cpu_failures = now.cpu_failures - collector->losses.cpu_failures;
	losses->throttles = now.throttles - collector->losses.throttles;
	collector->losses = now;
	interval->duration_ns = (collector->stopped_at ?: now_ns()) - collector->began_at;
	interval_seal(interval);
	begin_interval(collector);
	return interval;
}

const struct tally *collector_tally(const struct collector *collector)
{
	return &collector->interval->tally;
}

void collector_close(struct collector *collector)
{
	if (!collector)
		return;
	source_close(collector->source);
	pool_free(collector->pool);
	while (collector->waiting)
		remove_waiting(collector, &collector->waiting);
	interval_free(collector->interval);
	processes_free(&collector->processes);
	binaries_free(&collector->binaries);
	vec_free(&collector->frames);
	free(collector->rules);
	free(collector);
}
