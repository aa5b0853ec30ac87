// SPDX-License-Identifier: Apache-2.0
/* The backend for the kernel module. Side-band events come from perf, for the whole host. */
#include <errno.h>
#include <unistd.h>

#include "base/reader.h"
#include "source/backend.h"
#include "source/control.h"
#include "source/event_types.h"
#include "source/module_triggers.h"
#include "source/ring_size.h"
#include "source/sideband.h"

#define UNKNOWN_TOP_STACK_SIZE (32 * KIB)

struct module {
	struct control control;
	struct streams *streams;
	struct perf_set *sideband;
	size_t ring_size;
	VEC(bool) mapped; /* by CPU */
	uint64_t counters[__PYROPROF_COUNT_MAX]; /* as last read */
};

static const void *take_span(struct reader *record, struct pyroprof_span span, size_t unit,
			     size_t *count)
{
	struct reader rest = reader_from(*record, span.offset);
	const void *bytes = reader_take(&rest, span.size);

	record->failed |= rest.failed;
	*count = span.size / unit;
	return bytes;
}

static bool decode_sample(struct reader record, size_t fixed_size, enum profile_type type,
			  struct event *event)
{
	struct sample *sample = &event->sample;
	struct pyroprof_sample raw = { 0 };
	const uint64_t *registers;
	size_t count;

	memcpy(&raw, record.at, MIN(MAX(fixed_size, sizeof(raw.record)), sizeof(raw)));
	event->type = EVENT_SAMPLE;
	event->time = raw.time;
	event->pid = raw.pid;
	event->tid = raw.tid;
	*sample = (struct sample){
		.type = type,
		.weight = raw.weight,
		.size = raw.event_size,
		.block = raw.block,
		.hints = (raw.flags & PYROPROF_SAMPLE_IOWAIT ? HINT_IOWAIT : 0) |
			 (raw.flags & PYROPROF_SAMPLE_FUTEX_LOCK ? HINT_FUTEX_LOCK : 0),
		.open = raw.flags & PYROPROF_SAMPLE_OPEN,
		.unread_stack = MIN(raw.unread_stack, 2ULL * PYROPROF_MAX_STACK_SIZE),
		.runtime = raw.runtime,
		.drops = raw.drops,
		.cgroup = raw.cgroup,
		.divisor = raw.stride,
		.withheld = raw.flags & PYROPROF_SAMPLE_WITHHELD,
		.kernel_thread = raw.flags & PYROPROF_SAMPLE_KERNEL_THREAD,
		.kernel_cut = raw.flags & PYROPROF_SAMPLE_KERNEL_CUT,
		.is_32bit = raw.flags & PYROPROF_SAMPLE_32BIT,
		.stack_top_unknown = raw.flags & PYROPROF_SAMPLE_STACK_BLIND,
		.stack_pages_missing = raw.flags & PYROPROF_SAMPLE_STACK_HOLES,
		.late = raw.flags & PYROPROF_SAMPLE_LATE,
		.moved_on = raw.flags & PYROPROF_SAMPLE_MOVED_ON,
		.chain_swapped = raw.flags & PYROPROF_SAMPLE_CHAIN_SWAPPED,
		.stack_address = raw.stack_address,
		.far_top = raw.far_top,
		.space_hash = raw.layout,
		.thread_pointer = raw.thread_pointer,
	};
	/* The module drew it as if it were smaller. */
	if (type_is_triggered(type) && raw.event_size > PYROPROF_MAX_DRAWN_SIZE) {
		sample->size = MIN(raw.event_size, EVENT_SIZE_MAX);
		sample->weight = MIN(raw.weight / PYROPROF_MAX_DRAWN_SIZE, KIB) * sample->size;
	}
	memcpy(sample->comm, raw.comm, sizeof(sample->comm) - 1);
	sample->kernel_frames =
		take_span(&record, raw.kernel_frames, WORD_SIZE, &sample->kernel_depth);
	sample->chain = take_span(&record, raw.chain, WORD_SIZE, &sample->chain_depth);
	sample->stack = take_span(&record, raw.stack, 1, &sample->stack_size);
	sample->far_stack =
		take_span(&record, raw.far_stack, sizeof(*sample->far_stack), &sample->far_count);
	sample->items = take_span(&record, raw.items, 1, &sample->items_size);
	sample->swapped = take_span(&record, raw.swapped, WORD_SIZE, &sample->swapped_count);
	registers = take_span(&record, raw.registers, WORD_SIZE, &count);
	if (registers && count >= REGISTER_COUNT) {
		memcpy(sample->registers.value, registers, sizeof(sample->registers.value));
		sample->registers.valid = raw.valid_registers;
	}
	return !record.failed;
}

static void decode_note(const struct pyroprof_record *header, struct event *event)
{
	struct pyroprof_heap_note note = { 0 };

	memcpy(&note, header, MIN(header->fixed_size, sizeof(note)));
	event->type = header->type == PYROPROF_RECORD_FREE ? EVENT_FREE : EVENT_HEAP_CALLS;
	event->time = note.time;
	event->pid = note.pid;
	event->block = note.value;
	if (header->type == PYROPROF_RECORD_UPROBE_HITS) {
		event->type = EVENT_UPROBE_HITS;
		event->hits.count = (uint32_t)note.value;
		event->hits.trigger = note.trigger;
	}
}

static enum profile_type type_of_record(const struct pyroprof_record *header,
					const struct event_list *events)
{
	const struct pyroprof_sample *sample = (const void *)header;
	uint32_t number;

	if (header->type != PYROPROF_RECORD_EVENT)
		return event_type_of_record(header->type);
	number = header->fixed_size >= sizeof(*sample) ? sample->trigger : UINT32_MAX;
	return events && number < events->len ? events->at[number]->type : TYPE_COUNT;
}

static size_t decode(struct stream *stream)
{
	size_t offset = stream->tail & (stream->size - 1);
	const struct pyroprof_record *header = (const void *)(stream->data + offset);
	enum profile_type type;

	if (header->size % WORD_SIZE || header->size > stream->size - offset ||
	    header->fixed_size > header->size)
		return 0;
	type = type_of_record(header, stream->context);
	if (header->type == PYROPROF_RECORD_FREE || header->type == PYROPROF_RECORD_HEAP_CALLS ||
	    header->type == PYROPROF_RECORD_UPROBE_HITS)
		decode_note(header, &stream->event);
	if (type != TYPE_COUNT && !decode_sample(reader_of(header, header->size),
						 header->fixed_size, type, &stream->event))
		return 0;
	return header->size;
}

/* A CPU that has never been online has no ring, which is not an error. */
static int map_ring(struct module *module, unsigned int cpu)
{
	struct pyroprof_ring_header *header;
	struct stream *stream;

	while (module->mapped.len <= cpu)
		vec_push(&module->mapped, false);
	if (module->mapped.at[cpu])
		return 0;
	stream = streams_map(module->streams, module->control.device, module->ring_size,
			     (off_t)cpu * getpagesize());
	if (!stream)
		return errno == ENXIO ? 0 : -1;
	header = stream->map;
	stream->shared_head = (const uint64_t *)&header->head;
	stream->shared_tail = (uint64_t *)&header->tail;
	stream->decode = decode;
	stream->context = &module->control.events;
	module->mapped.at[cpu] = true;
	return 0;
}

static int map_rings(struct module *module)
{
	for (unsigned int cpu = 0; cpu < cpu_count(); cpu++) {
		if (map_ring(module, cpu))
			return -1;
	}
	return 0;
}

static int add_target(struct control *control, const struct source_config *config,
		      struct error *error)
{
	struct control_setting tree = { PYROPROF_A_PID, config->pid };
	struct control_setting cgroup = { PYROPROF_A_CGROUP_FD, config->cgroup_fd };
	bool by_cgroup = config->scope == SCOPE_CGROUP;
	int result;

	if (config->scope == SCOPE_HOST)
		return 0;
	result = control_send(control, PYROPROF_CMD_ADD_TARGET, by_cgroup ? &cgroup : &tree, 1);
	/* Of several processes, some may have ended since they were listed. */
	for (size_t i = 0; i < config->more_pids.len && (!result || result == -ESRCH); i++) {
		int added;

		tree.value = config->more_pids.at[i];
		added = control_send(control, PYROPROF_CMD_ADD_TARGET, &tree, 1);
		result = added == -ESRCH ? result : added;
	}
	if (!result)
		return 0;
	if (!by_cgroup)
		return fail(
			error, "the module cannot follow process %d: %s", (int)tree.value,
			result == -EOPNOTSUPP
				? "this kernel has no tracepoints (profile the host or a cgroup)"
				: strerror(-result));
	return fail(error, "the module cannot follow cgroup %s: %s", config->cgroup_path,
		    result == -EOPNOTSUPP
			    ? "its hierarchy has no controller (use the same cgroup under cpu)"
			    : strerror(-result));
}

static bool can_walk(const struct module *module, const struct source_config *config)
{
	bool has_room = module->ring_size >= PYROPROF_WALKING_RING_SIZE(config->stack_size);

	if (!has_room && !config->native_only)
		log_warning(
			"there will be no interpreter frames or request labels: the ring is too small for them (raise --ring-size, or give --native-only)");
	return has_room && !config->native_only;
}

static uint32_t records_of(const struct source_config *config)
{
	uint32_t records = event_types_records(config->types, &config->events);

	/* The triggers' own bits are only for cgroups. */
	return (records & (PYROPROF_TRIGGER_TYPE(0) - 1)) |
	       (config->ticks_by_cycles ? PYROPROF_TYPE(PYROPROF_RECORD_EVENT) : 0);
}

static int start(struct module *module, const struct source_config *config, struct error *error)
{
	const struct source_config host = { .scope = SCOPE_HOST, .left_out = config->left_out };
	const struct cpus sampled = cpus_without(cpus_all(), &config->left_out);
	const struct control_setting settings[] = {
		{ PYROPROF_A_PERIOD_NS, config->period_ns },
		{ PYROPROF_A_RING_SIZE, module->ring_size },
		{ PYROPROF_A_WATERMARK, module->ring_size / 4 },
		{ PYROPROF_A_STACK_SIZE, config->stack_size },
		{ PYROPROF_A_BLIND_STACK_SIZE, MIN(UNKNOWN_TOP_STACK_SIZE, config->stack_size) },
		{ PYROPROF_A_TRACK_CGROUPS,
		  config->selective ? PYROPROF_TRACK_WITHHOLD : PYROPROF_TRACK_COPY },
		{ PYROPROF_A_TYPES, records_of(config) },
		{ PYROPROF_A_CPUS, sizeof(sampled.bits) },
		{ PYROPROF_A_WALKING, true }, /* last, so that it can be omitted */
	};
	struct control *control = &module->control;
	int result;

	if (add_target(control, config, error))
		return -1;
	/* Host-wide, because a task's perf events end at a setuid exec, while sampling goes on. */
	module->sideband = sideband_open(&host, module->streams, error);
	if (!module->sideband)
		return -1;
	control->walking = can_walk(module, config);
	result = control_configure(control, settings, ARRAY_SIZE(settings) - !control->walking,
				   &sampled);
	if (!result)
		result = control_send(control, PYROPROF_CMD_START, NULL, 0);
	if (!result && map_rings(module))
		result = -errno;
	if (result)
		return fail(error, "the module cannot start: %s%s", strerror(-result),
			    result == -ENOMEM ? " (try a smaller --ring-size)" : "");
	streams_watch(module->streams, control->device);
	return 0;
}

static void module_close(void *state)
{
	struct module *module = state;

	perf_set_close(module->sideband);
	control_close(&module->control);
	vec_free(&module->mapped);
	free(module);
}

static void *module_open(struct source_config *config, struct streams *streams, struct error *error)
{
	struct module *module = xzalloc(sizeof(*module));
	struct control *control = &module->control;

	module->streams = streams;
	if (!control_open(control, error) &&
	    !backend_narrow(
		    config,
		    event_types_available(control->features) |
			    event_list_types(&config->events, ~0U),
		    "this kernel or the loaded module lacks what it takes (run: pyroprof doctor)",
		    error) &&
	    !module_triggers_add(control, config, error)) {
		module->ring_size = ring_size_of_module(config, host_size());
		if (!start(module, config, error) && !module_triggers_check(control, config, error))
			return module;
	}
	module_close(module);
	return NULL;
}

static void module_cpu_online(void *state, unsigned int cpu)
{
	struct module *module = state;

	perf_set_cpu_online(module->sideband, cpu);
	if (map_ring(module, cpu))
		log_warning("cannot map the ring of CPU %u: %m; its samples will be lost", cpu);
}

static void module_stop(void *state)
{
	struct module *module = state;

	control_send(&module->control, PYROPROF_CMD_STOP, NULL, 0);
	perf_set_stop(module->sideband);
	map_rings(module);
}

static bool module_event_state(void *state, unsigned int number,
			       struct pyroprof_trigger_state *found)
{
	return !control_get_trigger(&((struct module *)state)->control, number, found);
}

static void module_pause_event(void *state, unsigned int number, bool paused)
{
	const struct control_setting trigger = { PYROPROF_A_TRIGGER, number };

	control_send(&((struct module *)state)->control,
		     paused ? PYROPROF_CMD_PAUSE_TRIGGER : PYROPROF_CMD_RESUME_TRIGGER, &trigger,
		     1);
}

static void trigger_losses(struct module *module, enum profile_type type, struct losses *losses)
{
	const struct event_list *events = &module->control.events;
	struct pyroprof_trigger_state found;

	for (unsigned int i = 0; i < events->len; i++) {
		if (events->at[i]->type == type && module_event_state(module, i, &found)) {
			losses->samples[LOSS_RING_FULL] = found.lost;
			losses->weight = found.lost_weight;
		}
	}
}

static void module_losses(void *state, enum profile_type type, struct losses *losses)
{
	struct module *module = state;
	const uint64_t *counters = module->counters;
	int result;

	if (type_is_triggered(type)) {
		trigger_losses(module, type, losses);
		return;
	}
	result = control_counters(&module->control, module->counters);
	if (result)
		log_warning("cannot read the module's losses: %s", strerror(-result));
	if (type != TYPE_CPU) {
		const uint64_t *lost = counters + PYROPROF_COUNT_LOST_OF(event_types[type].record);

		losses->samples[LOSS_RING_FULL] = lost[0];
		losses->weight = lost[1];
		return;
	}
	losses->table_misses = counters[PYROPROF_COUNT_TABLE_MISSES] +
			       counters[PYROPROF_COUNT_LOST_OF(PYROPROF_RECORD_FREE)];
	losses->samples[LOSS_RING_FULL] = counters[PYROPROF_COUNT_DROP_RING_FULL];
	losses->samples[LOSS_BAD_TAIL] = counters[PYROPROF_COUNT_DROP_BAD_TAIL];
	losses->samples[LOSS_NESTED] = counters[PYROPROF_COUNT_DROP_NESTED];
	losses->weight = counters[PYROPROF_COUNT_DROPPED_NS];
	losses->cpu_failures = counters[PYROPROF_COUNT_CPU_FAILURES];
	losses->cgroup_misses = counters[PYROPROF_COUNT_CGROUP_MISSES];
}

static struct control *module_control(void *state)
{
	return &((struct module *)state)->control;
}

const struct backend module_backend = {
	.name = "module",
	.types = TYPES_BUILT_IN,
	.event_kinds = ~0U,
	.budget_divisor = 1,
	.event_state = module_event_state,
	.pause_event = module_pause_event,
	.open = module_open,
	.cpu_online = module_cpu_online,
	.stop = module_stop,
	.losses = module_losses,
	.close = module_close,
	.control = module_control,
};
