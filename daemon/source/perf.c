// SPDX-License-Identifier: Apache-2.0
/* The backend for perf_event_open(), for hosts and users that do not have the module. */
#include <errno.h>

#include "source/backend.h"
#include "source/ring_size.h"
#include "source/short_tasks.h"
#include "source/sideband.h"
#include "source/triggers.h"

#define RING_MIN_RECORDS 8
#define FORMAT_LOST (1U << 4) /* PERF_FORMAT_LOST, from Linux 6.0 */

struct perf {
	struct perf_set *samples, *sideband;
	struct perf_set *events[PYROPROF_MAX_TRIGGERS]; /* as in the config's list, or NULL */
	uint64_t events_taken[TYPE_COUNT];
	struct short_tasks *short_tasks; /* NULL unless the scope is a process tree */
	uint64_t taken, unsampled; /* in periods */
};

/* The call chain has a marker before its kernel part, and one before its user part. */
static void split_chain(const uint64_t *entries, size_t count, struct sample *sample)
{
	size_t user = 0;

	while (user < count && entries[user] != PERF_CONTEXT_USER)
		user++;
	if (user && entries[0] == PERF_CONTEXT_KERNEL) {
		sample->kernel_frames = entries + 1;
		sample->kernel_depth = user - 1;
		sample->kernel_cut = sample->kernel_depth >= PERF_MAX_STACK_DEPTH;
	}
	/* The user part starts with the interrupted address, which the registers also have. */
	if (user + 2 < count) {
		sample->chain = entries + user + 2;
		sample->chain_depth = count - user - 2;
	}
}

/* A negative value counts as 0, as it does in the module. */
static void read_field(struct reader *body, struct pyroprof_operand field, struct sample *sample)
{
	uint32_t size = reader_u32(body);
	const void *record = reader_take(body, size);
	struct reader rest = reader_from(reader_of(record, record ? size : 0), field.offset);
	const uint8_t *bytes = reader_take(&rest, field.size);

	sample->size = 0;
	if (bytes && !(field.is_signed && bytes[field.size - 1] >> 7))
		memcpy(&sample->size, bytes, field.size);
	sample->size = MIN(sample->size, EVENT_SIZE_MAX);
	sample->weight = MAX(sample->size, 1);
}

static void read_sample(const struct perf_set *set, struct reader *body, struct sample *sample)
{
	uint64_t count = reader_u64(body), abi, size;
	const uint64_t *entries = reader_array(body, count, sizeof(*entries));

	if (entries)
		split_chain(entries, count, sample);
	if (set->attr.sample_type & PERF_SAMPLE_RAW)
		read_field(body, set->field, sample);
	abi = reader_u64(body);
	if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
		for (unsigned int i = 0; i < REGISTER_COUNT; i++)
			sample->registers.value[perf_register(i)] = reader_u64(body);
		sample->registers.valid = (UINT64_C(1) << REGISTER_COUNT) - 1;
	}
	sample->is_32bit = abi == PERF_SAMPLE_REGS_ABI_32;
	sample->maybe_in_exec = sample->kernel_depth;
	sample->stack_address = sample->registers.value[REGISTER_SP];
	size = reader_u64(body);
	if (size) {
		sample->stack = reader_take(body, size);
		sample->stack_size = reader_u64(body);
		body->failed |= sample->stack_size > size;
	}
}

static bool decode_sample_event(struct perf_set *set, const struct perf_event_header *header,
				struct reader body, struct event *event)
{
	if (header->type == PERF_RECORD_SAMPLE) {
		event->type = EVENT_SAMPLE;
		event->pid = reader_u32(&body);
		event->tid = reader_u32(&body);
		event->time = reader_u64(&body);
		event->sample =
			(struct sample){ .type = set->type, .weight = set->attr.sample_period };
		if (set->attr.sample_type & PERF_SAMPLE_PERIOD)
			event->sample.weight = reader_u64(&body);
		/* Some tracepoints give perf a size of their own, and we count their hits. */
		if (set->attr.type == PERF_TYPE_TRACEPOINT)
			event->sample.weight = 1;
		if (set->type != TYPE_CPU)
			event->sample.size = event->sample.weight;
		read_sample(set, &body, &event->sample);
	} else if (header->type == PERF_RECORD_LOST) {
		reader_u64(&body); /* the event's id */
		set->lost += reader_u64(&body);
	} else if (header->type == PERF_RECORD_THROTTLE && set->attr.inherit) {
		/* Only per-task events count: a per-CPU one is throttled when idle, at no loss. */
		set->throttles++;
	}
	return !body.failed;
}

/* Lowers a demand that may have caused the error @result. Returns false if none is left. */
static bool reduce_demands(struct perf_set *set, int result)
{
	if (set->ring_refused && set->ring_size > PERF_RING_MIN)
		set->ring_size /= 2;
	else if ((result == -EACCES || result == -EPERM) && !set->attr.exclude_kernel)
		set->attr.exclude_kernel = set->attr.exclude_callchain_kernel = 1;
	else if (result == -EINVAL && set->attr.read_format)
		set->attr.read_format = 0;
	else
		return false;
	return true;
}

/* @set has its event and its period. Returns 0 or a negative errno. */
static int start_set(struct perf_set *set, const struct source_config *config,
		     struct streams *streams)
{
	int result;

	set->attr.sample_type |=
		PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	set->attr.sample_regs_user = PERF_REGISTER_MASK;
	set->attr.read_format = FORMAT_LOST;
	set->decode = decode_sample_event;
	set->ring_size = ring_size_of_perf(config, host_size());
	do {
		set->attr.sample_stack_user = MIN(MIN(config->stack_size, PERF_STACK_MAX),
						  set->ring_size / RING_MIN_RECORDS);
		set->attr.wakeup_watermark = set->ring_size / 8 * 3;
		result = perf_set_start(set, config, streams);
	} while (result && reduce_demands(set, result));
	return result;
}

static int start_samples(struct perf_set *set, const struct source_config *config,
			 struct streams *streams, struct error *error)
{
	int result;

	set->attr = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_CPU_CLOCK,
					      .sample_period = config->period_ns,
					      .exclude_idle = 1 };
	result = start_set(set, config, streams);
	if (result)
		return perf_set_explain(set, result, error);
	if (set->attr.exclude_kernel)
		log_warning(
			"time in the kernel is left out (it needs the sysctl kernel.perf_event_paranoid at 1 or less, or CAP_PERFMON)");
	return 0;
}

/* Only hardware follows the rate: perf guesses a period badly for events that come in bursts. */
static int start_event(struct perf_set *set, const struct event_spec *spec,
		       const struct source_config *config, struct streams *streams,
		       struct error *error)
{
	struct pyroprof_trigger trigger;
	int result;

	if (trigger_define(spec, &trigger, error))
		return -1;
	set->type = spec->type;
	set->field = trigger.size;
	set->attr = (struct perf_event_attr){ .type = trigger.type,
					      .config = trigger.config[0],
					      .sample_period = trigger.period,
					      .sample_type = PERF_SAMPLE_PERIOD |
							     (spec->field ? PERF_SAMPLE_RAW : 0),
					      .pinned = 1 };
	set->attr.exclude_guest = trigger.type != PERF_TYPE_SOFTWARE && spec->kind == KIND_COUNTER;
	if (spec->kind == KIND_COUNTER && spec->period) {
		/* With this in its records, a software event would ignore its period. */
		set->attr.sample_type &= ~PERF_SAMPLE_PERIOD;
		set->attr.sample_period = spec->period;
	} else if (spec->kind == KIND_COUNTER) {
		set->attr.freq = 1;
		set->attr.sample_freq = NS_PER_SEC / config->period_ns;
	}
	result = start_set(set, config, streams);
	if (result && (set->ring_refused || result == -EMFILE))
		return perf_set_explain(set, result, error);
	/* Without the kernel's part, these would count nothing. */
	if (!result && set->attr.exclude_kernel &&
	    (spec->kind == KIND_TRACEPOINT || (trigger.type == PERF_TYPE_SOFTWARE &&
					       (spec->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
						spec->config == PERF_COUNT_SW_CPU_MIGRATIONS)))) {
		perf_set_stop(set);
		result = -EACCES;
	}
	return result ? fail(error, "%s", trigger_explain(spec->kind, -result)) : 0;
}

static int start_events(struct perf *perf, struct source_config *config, struct streams *streams,
			struct error *error)
{
	struct error cause;

	if (config->ticks_by_cycles && backend_keep_timer(config, "that takes the module", error))
		return -1;
	for (size_t i = 0; i < config->events.len; i++) {
		const struct event_spec *spec = config->events.at[i];

		if (!(config->types & TYPE_BIT(spec->type)))
			continue;
		perf->events[i] = xzalloc(sizeof(struct perf_set));
		if (start_event(perf->events[i], spec, config, streams, &cause) &&
		    backend_drop_event(config, spec, cause.text, error))
			return -1;
	}
	return 0;
}

static void each_event(struct perf *perf, void (*visit)(struct perf_set *set))
{
	for (size_t i = 0; i < ARRAY_SIZE(perf->events); i++) {
		if (perf->events[i])
			visit(perf->events[i]);
	}
}

static void perf_close(void *state)
{
	struct perf *perf = state;

	short_tasks_free(perf->short_tasks);
	each_event(perf, perf_set_close);
	perf_set_close(perf->samples);
	perf_set_close(perf->sideband);
	free(perf);
}

static void *perf_open(struct source_config *config, struct streams *streams, struct error *error)
{
	struct perf *perf = xzalloc(sizeof(*perf));
	struct source_config watched = *config;

	/* A process may map its files first and join the cgroup later. */
	if (config->scope == SCOPE_CGROUP)
		watched.scope = SCOPE_HOST;
	perf->samples = xzalloc(sizeof(*perf->samples));
	perf->sideband = sideband_open(&watched, streams, error);
	if (!perf->sideband || start_samples(perf->samples, config, streams, error) ||
	    start_events(perf, config, streams, error)) {
		perf_close(perf);
		return NULL;
	}
	if (perf->samples->attr.inherit)
		perf->short_tasks = short_tasks_new(perf->samples);
	return perf;
}

static bool perf_filter(void *state, struct event *event)
{
	struct perf *perf = state;

	if (event->type == EVENT_SAMPLE && event->sample.type != TYPE_CPU) {
		perf->events_taken[event->sample.type]++;
		return true;
	}
	if (perf->short_tasks && !short_tasks_filter(perf->short_tasks, event))
		return false;
	perf->taken += event->type == EVENT_SAMPLE;
	return true;
}

static void perf_cpu_online(void *state, unsigned int cpu)
{
	struct perf *perf = state;

	perf_set_cpu_online(perf->sideband, cpu);
	perf_set_cpu_online(perf->samples, cpu);
	for (size_t i = 0; i < ARRAY_SIZE(perf->events); i++) {
		if (perf->events[i] && perf->events[i]->cpus.len)
			perf_set_cpu_online(perf->events[i], cpu);
	}
}

static void perf_stop(void *state)
{
	struct perf *perf = state;

	if (perf->short_tasks)
		short_tasks_stop(perf->short_tasks);
	each_event(perf, perf_set_stop);
	perf_set_stop(perf->samples);
	perf_set_stop(perf->sideband);
}

static bool perf_event_state(void *state, unsigned int number, struct pyroprof_trigger_state *found)
{
	struct perf *perf = state;
	struct perf_set *set = perf->events[number];
	struct perf_counts counts;

	if (!set)
		return false;
	counts = perf_set_read(set);
	*found = (struct pyroprof_trigger_state){ .lost = MAX(set->lost, counts.lost),
						  .cpus = counts.cpus,
						  .displaced_cpus = counts.displaced_cpus };
	found->hits = perf->events_taken[set->type] + found->lost;
	found->busiest_hits = found->hits; /* one thread must unwind them all */
	/* The periods of lost samples are not known, but their mean is. */
	found->lost_weight = !set->attr.freq ? found->lost * set->attr.sample_period
					     : found->lost * (counts.value / MAX(found->hits, 1));
	return true;
}

static void perf_pause_event(void *state, unsigned int number, bool paused)
{
	(paused ? perf_set_stop : perf_set_resume)(((struct perf *)state)->events[number]);
}

static void event_losses(struct perf *perf, enum profile_type type, struct losses *losses)
{
	struct pyroprof_trigger_state found;

	for (unsigned int i = 0; i < ARRAY_SIZE(perf->events); i++) {
		if (!perf->events[i] || perf->events[i]->type != type ||
		    !perf_event_state(perf, i, &found))
			continue;
		losses->samples[LOSS_RING_FULL] = found.lost;
		losses->weight = found.lost_weight;
		losses->throttles = perf->events[i]->throttles;
	}
}

static void timer_losses(struct perf *perf, struct losses *losses)
{
	struct perf_set *samples = perf->samples;
	struct perf_counts counts = perf_set_read(samples);
	uint64_t missing;

	/* The ring reports a loss only with the next record, and there may never be one. */
	losses->samples[LOSS_RING_FULL] = MAX(samples->lost, counts.lost);
	/*
	 * Each task has its own timers, so the time since their last tick is not sampled when it
	 * exits. The event's count includes that time, as well as kernel time that we may not
	 * sample.
	 */
	missing = losses_unsampled(counts.value / samples->attr.sample_period,
				   perf->taken + losses->samples[LOSS_RING_FULL]);
	if (samples->attr.inherit)
		perf->unsampled = MAX(perf->unsampled, missing);
	losses->samples[LOSS_UNSAMPLED] = perf->unsampled;
	losses->weight = losses_total(losses) * samples->attr.sample_period;
	losses->cpu_failures = samples->cpu_failures;
	losses->throttles = samples->throttles;
}

static void perf_losses(void *state, enum profile_type type, struct losses *losses)
{
	if (type == TYPE_CPU)
		timer_losses(state, losses);
	else
		event_losses(state, type, losses);
}

const struct backend perf_backend = {
	.name = "perf",
	.limits = "copies at most 60 KiB of a stack, and has no interpreters' frames",
	.types = TYPE_BIT(TYPE_CPU) | TYPE_BIT(TYPE_GOROUTINE),
	.event_kinds = KIND_BIT(KIND_COUNTER) | KIND_BIT(KIND_TRACEPOINT),
	.budget_divisor = 20, /* each hit copies a stack */
	.event_state = perf_event_state,
	.pause_event = perf_pause_event,
	.open = perf_open,
	.filter = perf_filter,
	.cpu_online = perf_cpu_online,
	.stop = perf_stop,
	.losses = perf_losses,
	.close = perf_close,
};
