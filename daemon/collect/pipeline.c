// SPDX-License-Identifier: Apache-2.0
#include "collect/pipeline.h"

#include "model/labels.h"

/* A wait is counted once, when it ends, however many intervals it spans. */
static struct amount amount_of(const struct attribution *attribution, const struct sample *sample)
{
	double count = sample->size ? (double)attribution->weight / (double)sample->size : 1;

	if (sample->type == TYPE_ALLOC)
		return (struct amount){ attribution->object_size
						? (double)attribution->weight /
							  (double)attribution->object_size
						: 0,
					attribution->weight };
	/* An event that its argument gives no weight was drawn as if that were 1. */
	if (type_is_triggered(sample->type) && !sample->size)
		return (struct amount){ (double)attribution->weight, 0 };
	return (struct amount){ sample->open ? 0 : count, attribution->weight };
}

static void learn_functions(struct collector *collector, const struct sample *sample,
			    const struct space *space)
{
	struct reader items = sample_items(sample);
	struct walker_result walked;

	while (items_next_result(&items, space, &walked))
		functions_learn(&collector->functions, &walked);
}

static enum walk_end merge_interpreter_frames(struct collector *collector, const struct walk *walk,
					      enum walk_end end)
{
	struct reader items = sample_items(walk->sample);
	struct walker_result walked;

	while (items_next_result(&items, walk->space, &walked))
		end = merge_frames(&collector->merge_scratch, &collector->functions, &walked, walk,
				   end);
	if (collector->notes_unwalked && !collector->unwalked)
		collector->unwalked = merge_find_interpreter(walk);
	return end == END_ROOT && merge_lacks_frames(walk) ? END_UNNAMED : end;
}

static void add_request_labels(struct collector *collector, const struct attribution *attribution,
			       const struct walk *walk)
{
	struct context *context = contexts_get(&collector->contexts, attribution->process,
					       attribution->owner.pid, attribution->time);
	struct request_labels *request = &collector->request_labels;
	struct reader items = sample_items(walk->sample);
	struct walker_result walked;

	request_add_packed(request, reader_of(context->labels.at, context->labels.len));
	while (items_next_result(&items, walk->space, &walked))
		request_add_result(request, &walked, context);
}

/* Past the cap on series, a sample keeps its target's labels and its span. */
void pipeline_join_labels(struct collector *collector, const struct owner *owner, uint64_t time,
			  bool *overflowed)
{
	struct request_labels *request = &collector->request_labels;
	const packed_pairs *base = request->base;
	packed_pairs *all = &collector->labels;

	all->len = 0;
	vec_append(all, base->at, base->len);
	request_append_series(request, all);
	if (all->len > base->len && !*overflowed)
		*overflowed = !targets_admit_request(&collector->targets, all, owner, time);
	if (*overflowed)
		all->len = base->len;
	vec_append(all, request->ids.at, request->ids.len);
}

static const packed_pairs *labels_of(struct collector *collector, struct attribution *attribution,
				     const struct walk *walk, bool *overflowed)
{
	const packed_pairs *base = targets_label(&collector->targets, attribution->target,
						 &attribution->owner, overflowed);
	struct request_labels *request = &collector->request_labels;

	request_begin(request, base);
	if (walk->sample->space_hash)
		add_request_labels(collector, attribution, walk);
	if (!request->series.len && !request->ids.len)
		return base;
	pipeline_join_labels(collector, &attribution->owner, attribution->time, overflowed);
	return &collector->labels;
}

/* Adds the labels that make no series. A rule that sets the process label hides the executable. */
static void add_sample_labels(struct collector *collector, const struct attribution *attribution,
			      enum profile_type type, struct trace *trace)
{
	struct target *target = attribution->target;
	bool is_renamed = strcmp(attribution->executable, attribution->owner.process) != 0 &&
			  strcmp(attribution->owner.process, PROFILE_OVERFLOW_NAME) != 0;
	const char *executable = is_renamed ? attribution->executable : "";
	const char *endpoint = packed_get(&target->relabeled.replaced_by, profile_types[type].name);
	packed_pairs *all = &collector->labels;

	if (trace->labels == &target->relabeled.labels && !endpoint && !attribution->heap) {
		const struct usual_labels *usual =
			targets_usual_labels(&collector->targets, target, executable);

		trace->labels = &usual->labels;
		trace->labels_id = usual->id;
		return;
	}
	if (trace->labels != all) {
		all->len = 0;
		vec_append(all, trace->labels->at, trace->labels->len);
	}
	trace->labels = all;
	packed_add(all, PROFILE_LABEL_ENDPOINT, endpoint);
	packed_add(all, PROFILE_LABEL_HEAP, attribution->heap);
	if (!packed_get(all, PROFILE_LABEL_PROCESS))
		packed_add(all, PROFILE_LABEL_EXECUTABLE, executable);
}

/* No scraped profile replaces a wall sample, so its labels can differ from those of its own type.
 */
static void add_to_wall(struct collector *collector, const struct attribution *attribution,
			enum profile_type type, struct trace trace, struct amount amount,
			enum walk_end end, bool overflowed)
{
	size_t labels_size = collector->labels.len;

	if (type != TYPE_BLOCK)
		trace.key.hints |= type == TYPE_CPU ? HINT_RUNNING : HINT_RUNNABLE;
	trace.is_copy = attribution->types & TYPE_BIT(type);
	add_sample_labels(collector, attribution, TYPE_WALL, &trace);
	open_profiles_add(&collector->profiles, TYPE_WALL, &trace, amount, end, overflowed);
	collector->labels.len = labels_size;
}

static void add_sample(struct collector *collector, struct attribution *attribution,
		       const struct walk *walk, enum walk_end end)
{
	bool overflowed;
	const struct sample *sample = walk->sample;
	const packed_pairs *labels = labels_of(collector, attribution, walk, &overflowed);
	struct trace trace = trace_of(&attribution->owner, labels, walk, end);
	struct amount amount = amount_of(attribution, sample);

	if (attribution->types & TYPE_BIT(TYPE_WALL))
		add_to_wall(collector, attribution, sample->type, trace, amount, end, overflowed);
	if (!(attribution->types & TYPE_BIT(sample->type)))
		return;
	add_sample_labels(collector, attribution, sample->type, &trace);
	open_profiles_add(&collector->profiles, sample->type, &trace, amount, end, overflowed);
	if (sample->block)
		heaps_set_stack(&collector->heaps, sample->block, attribution->time, &trace,
				amount);
}

/* If the module cut the stack short, that is the cause to report, wherever unwinding stopped. */
static enum walk_end root_cause(const struct attribution *attribution, const struct sample *sample,
				enum walk_end end)
{
	bool ran_out =
		end == END_COPY || end == END_NO_TABLE || end == END_UNMAPPED || end == END_RUNTIME;

	if (sample->late && (ran_out || end == END_NO_STACK))
		return END_LATE;
	if (ran_out && (attribution->page_in ? page_in_fell_short(attribution->page_in)
					     : sample->swapped_count))
		return END_SWAPPED;
	return end;
}

static bool count_sample(struct collector *collector, struct attribution *attribution,
			 struct walk *walk)
{
	enum walk_end end;

	if (!attribution->weight) {
		attribution->weight =
			targets_admit(&collector->targets, attribution->target, walk->sample);
		attribution->types = attribution->target->relabeled.types &
				     types_of_profiles(walk->sample->type);
		if (walk->sample->type != TYPE_CPU)
			attribution->types &=
				~dumps_replaced_types(&collector->dumps, attribution->process);
	}
	if (target_is_withheld(attribution->target))
		open_profiles_lose(&collector->profiles, walk->sample->type, LOSS_STUCK,
				   walk->sample->weight);
	if (!attribution->weight)
		return false;
	end = jit_unwind(&collector->jit_unwinder, walk,
			 &(struct request_owner){ attribution->process, attribution->owner.pid,
						  attribution->time });
	if (end == END_WAITING)
		return true;
	end = merge_interpreter_frames(collector, walk, root_cause(attribution, walk->sample, end));
	add_sample(collector, attribution, walk, end);
	return false;
}

bool pipeline_resume(void *context, struct attribution *attribution, struct sample *sample,
		     struct walk *walk)
{
	struct collector *collector = context;

	if (attribution->page_in && !attribution->paged_in) {
		attribution->paged_in = true;
		page_in_patch_items(attribution->page_in, sample);
		learn_functions(collector, sample, walk->space);
	}
	return count_sample(collector, attribution, walk);
}

static struct owner owner_of(struct collector *collector, const struct process *process,
			     const struct event *event)
{
	const struct sample *sample = &event->sample;
	const char *thread = sample->comm;
	struct owner owner = {
		.pid = event->pid,
		.kernel_thread = sample->kernel_thread || process->kernel_thread,
		.tid = collector->keeps_tids ? event->tid : 0,
	};

	if (!event->pid)
		processes_name_reaped(&collector->processes, thread);
	if (!*thread)
		thread = processes_thread_name(&collector->processes, event->tid);
	if (!*thread)
		thread = process->comm;
	memcpy(owner.thread, thread, strnlen(thread, COMM_SIZE - 1));
	/* The sample's own name is the fresher, as side-band comes a little after a rename. */
	if ((event->pid != event->tid || !event->pid) && process->comm[0])
		thread = process->comm;
	memcpy(owner.process, thread, strnlen(thread, COMM_SIZE - 1));
	return owner;
}

/*
 * HotSpot's probes have the class in their first argument. The fourth is the object's size in a new
 * TLAB, and otherwise a pointer. The only other runtime with such probes is Go.
 */
static void describe_allocation(struct attribution *attribution, struct walk *walk)
{
	const struct sample *sample = walk->sample;
	const struct mapping *mapping =
		space_find(walk->space, sample->registers.value[REGISTER_PC]);
	const struct file_tables *tables = mapping ? binaries_version(mapping)->tables : NULL;

	if (!tables || tables->go.version) {
		attribution->heap = tables ? go_runtime.heap : "unknown";
		return;
	}
	attribution->heap = hotspot_runtime.heap;
	register_read(&sample->registers, argument_registers[0], &walk->allocated_class);
	if (register_read(&sample->registers, argument_registers[3], &attribution->object_size))
		attribution->object_size = MIN(attribution->object_size, sample->size);
}

static void take_sample(struct collector *collector, const struct event *event)
{
	struct process *process = processes_sampled(&collector->processes, event->pid);
	struct sample weighed = event->sample, *sample = &weighed;
	struct attribution attribution = { .owner = owner_of(collector, process, event),
					   .process = process->serial,
					   .time = event->time };
	struct walk walk = {
		.rules = collector->rules,
		.space = process->space,
		.sample = sample,
		.task = event->tid,
		.time = event->time,
		.may_wait = deferred_has_room(&collector->deferred, sample),
		.frames = &collector->frames,
	};

	if (!attribution.owner.kernel_thread)
		memcpy(attribution.executable, process->executable, EXECUTABLE_SIZE);
	if (sample->type == TYPE_CPU)
		weighed.weight =
			clocks_weigh(&collector->clocks, event, collector->period_ns,
				     source_configuration(collector->source)->ticks_by_cycles);
	if (sample->type == TYPE_ALLOC)
		describe_allocation(&attribution, &walk);
	collector->frames.len = 0;
	for (size_t i = 0; i < sample->kernel_depth; i++) {
		uint64_t address = sample->kernel_frames[i] - (i > 0);

		vec_push(&collector->frames,
			 { binaries_kernel_version(&collector->binaries, address), address });
	}
	attribution.target = targets_find(&collector->targets, event, process, &attribution.owner);
	if (!target_is_pending(attribution.target))
		targets_relabel(&collector->targets, attribution.target);
	process->wanted =
		target_is_pending(attribution.target) || attribution.target->relabeled.divisor;
	if (walk.may_wait && process->wanted && (sample->swapped_count || sample->items_size))
		attribution.page_in = page_in_new(event, process->space, process->serial);
	if (attribution.page_in || (walk.may_wait && target_is_pending(attribution.target)) ||
	    count_sample(collector, &attribution, &walk))
		deferred_add(&collector->deferred, &attribution, &walk);
	if (attribution.page_in)
		work_queue_submit(&collector->page_ins, &attribution.page_in->task);
	if (!target_is_pending(attribution.target) && !attribution.owner.kernel_thread &&
	    !process->leader_exited) {
		heaps_choose(&collector->heaps, event->pid, attribution.target);
		user_events_choose(&collector->user_events, event->pid, attribution.target);
	}
}

/* A stall becomes a sample of its own, with the same labels and no stack. */
static void on_sample(struct collector *collector, const struct event *event)
{
	const struct sample *sample = &event->sample;
	uint64_t stall = sample->type == TYPE_CPU ? clocks_stall(sample, collector->period_ns) : 0;
	struct event split;

	/* Go's probe is also reached when spans are given back. */
	if (sample->type == TYPE_ALLOC && !sample->size)
		return;
	if (!stall) {
		take_sample(collector, event);
		return;
	}
	split = *event;
	/* This sample has no thread runtime, which resets the thread's clock. */
	split.sample = (struct sample){ .weight = stall,
					.hints = HINT_STALLED,
					.cgroup = sample->cgroup,
					.divisor = sample->divisor,
					.kernel_thread = sample->kernel_thread };
	memcpy(split.sample.comm, sample->comm, COMM_SIZE);
	take_sample(collector, &split);
	split.sample = *sample;
	split.sample.weight -= stall;
	take_sample(collector, &split);
}

/* Sees every event in order. An open wait comes a second time, once it has its items. */
static void update_runtimes(struct collector *collector, const struct event *event)
{
	const struct process *process;

	walkers_apply(&collector->walkers, event);
	if (event->type != EVENT_SAMPLE || !event->sample.space_hash)
		return;
	process = processes_sampled(&collector->processes, event->pid);
	/* Start reading the process context while the sample waits for its files. */
	if (process->wanted)
		contexts_get(&collector->contexts, process->serial, event->pid, event->time);
	learn_functions(collector, &event->sample, process->space);
}

void pipeline_on_open_wait(void *context, const struct event *event)
{
	update_runtimes(context, event);
	on_sample(context, event);
}

/* Takes only the part of a wait that came before the last interval's end. A tick has none. */
static void on_late_sample(struct collector *collector, const struct event *event)
{
	uint64_t late = event->time - collector->ends_at;
	struct event part = *event;
	struct sample *sample = &part.sample;

	if (late >= sample->size)
		return;
	sample->weight -= (uint64_t)((double)sample->weight * (double)late / (double)sample->size);
	sample->size -= late;
	part.time = collector->ends_at;
	on_sample(collector, &part);
}

static bool is_late(const struct collector *collector, const struct event *event)
{
	return collector->ends_at && event->time > collector->ends_at &&
	       TYPE_BIT(event->sample.type) & (TYPES_IN_WALL | TYPE_BIT(TYPE_MUTEX));
}

void pipeline_on_event(void *context, const struct event *event)
{
	struct collector *collector = context;

	if (event->type == EVENT_SAMPLE &&
	    processes_is_outside(&collector->processes, event->pid)) {
		targets_notice(&collector->targets, event);
		return;
	}
	if (event->type == EVENT_SAMPLE && event->time <= collector->accept_after)
		targets_notice(&collector->targets, event);
	if (event->type < EVENT_GAP &&
	    (event->time <= collector->accept_after || event->time > collector->accept_until))
		return;
	if (event->type == EVENT_EXIT || event->type == EVENT_FORK)
		threads_forget(&collector->clocks, event->tid);
	else if (event->type == EVENT_GAP)
		threads_forget_all(&collector->clocks);
	if (event->type == EVENT_FORK || event->type == EVENT_EXEC)
		collector->last_spawn_at = event->time;
	if (event->type == EVENT_MODULE_LOADED)
		binaries_kernel_changed(&collector->binaries);
	else if (event->type >= EVENT_MMAP)
		processes_apply(&collector->processes, event);
	if (event->type == EVENT_GAP ||
	    (event->type == EVENT_EXEC && event->pid == collector->awaiting_exec))
		collector->awaiting_exec = 0;
	heaps_apply(&collector->heaps, event);
	user_events_apply(&collector->user_events, event);
	update_runtimes(collector, event);
	if (event->type != EVENT_SAMPLE ||
	    (collector->awaiting_exec && event->pid == collector->awaiting_exec))
		return;
	if (event->sample.open)
		open_waits_add(&collector->open_waits, event,
			       processes_sampled(&collector->processes, event->pid));
	else if (is_late(collector, event))
		on_late_sample(collector, event);
	else
		on_sample(collector, event);
}
