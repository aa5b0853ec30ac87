// SPDX-License-Identifier: Apache-2.0
#include "heap/heaps.h"

#include <inttypes.h>

#include "heap/growth.h"
#include "pprof/value.h"

#define COMMAND_MEASURE_NS (50 * NS_PER_MS) /* often, since a command may exit at any moment */

struct heap {
	struct watch watch;
	struct blocks blocks;
	struct growth growth;
};

/* The live blocks at the end of a watch are still reported, or a leak would look fixed. */
struct ended_watch {
	uint32_t pid;
	struct blocks blocks;
	struct growth growth;
	const char *why; /* NULL if the process has ended too */
	uint64_t time; /* by the wall clock */
	bool is_alive; /* the process has not exited or called exec */
};

static struct heap *heap_of(struct watch *watch)
{
	return (struct heap *)watch;
}

static struct process *process_of(const struct heaps *heaps, uint32_t pid)
{
	return processes_find(heaps->watches.processes, pid);
}

/* Has the module forget the blocks that it sampled before @time. */
static void send_forget(struct heaps *heaps, const struct heap *heap, uint64_t time)
{
	const struct control_setting settings[] = { { PYROPROF_A_PID, heap->watch.pid },
						    { PYROPROF_A_TIME, time } };

	control_send(heaps->allocators.control, PYROPROF_CMD_FORGET_HEAP, settings,
		     ARRAY_SIZE(settings));
}

static void forget_blocks(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	if (heap->blocks.by_address.count)
		send_forget(heaps, heap, time);
	blocks_clear(&heap->blocks);
}

/* Takes over @heap's blocks. */
static void end_watch(struct heaps *heaps, struct heap *heap, const char *why)
{
	vec_push(&heaps->ended, { heap->watch.pid, heap->blocks, heap->growth, why,
				  clock_ns(CLOCK_REALTIME), why != NULL });
	heap->blocks = (struct blocks){ 0 };
}

/* For an ended watch whose process has exited or called exec. With @keep, its blocks remain. */
static void retire_watch(struct heaps *heaps, size_t index, bool keep)
{
	heaps->ended.at[index].is_alive = false;
	if (keep)
		return;
	blocks_clear(&heaps->ended.at[index].blocks);
	vec_remove(&heaps->ended, index);
}

/* For `record`, the blocks that a process leaves at its exit are kept, as they are its leaks. */
static void on_watch_end(struct watches *watches, struct watch *watch, uint64_t time,
			 bool has_exited)
{
	struct heaps *heaps = container_of(watches, struct heaps, watches);
	struct heap *heap = heap_of(watch);

	if (has_exited && heaps->keep_at_exit && !watch->over_budget &&
	    (heap->blocks.by_address.count || heap->growth.runtime || heap->growth.unprobed[0])) {
		send_forget(heaps, heap, time);
		end_watch(heaps, heap, NULL);
	}
	forget_blocks(heaps, heap, time);
}

static bool want_probes(struct watches *watches, const struct watch *watch,
			const struct mapping *mapping, bool reinsert)
{
	const struct file_tables *tables = binaries_version(mapping)->tables;
	const struct probe_file file = probe_file_of(mapping, watch->pid);

	if (tables->probes.left || tables->info.allocator.problem[0])
		probed_files_want(watches->files, &file, tables->probes,
				  tables->info.allocator.problem, reinsert);
	return true;
}

static const struct watch_ops watch_ops = {
	.size = sizeof(struct heap),
	.want_probes = want_probes,
	.end = on_watch_end,
};

void heaps_init(struct heaps *heaps, struct processes *processes, struct targets *targets,
		struct pool *pool, bool keep_at_exit)
{
	*heaps = (struct heaps){
		.allocators = { .pool = pool,
				.workers = processes->reader.queue.workers,
				.trigger = NO_TRIGGER,
				.subject = "allocations" },
		.watches = { .ops = &watch_ops,
			     .type = TYPE_HEAP,
			     .processes = processes,
			     .targets = targets,
			     .files = &heaps->allocators },
		.keep_at_exit = keep_at_exit,
	};
}

void heaps_restart(struct heaps *heaps, struct control *control)
{
	struct heap *heap;

	table_for_each(heap, &heaps->watches.by_pid) {
		if (heap->blocks.by_address.count)
			end_watch(heaps, heap, "a reload restarted it");
		blocks_clear(&heap->blocks);
	}
	watches_clear(&heaps->watches);
	if (!control) {
		vec_for_each(watch, &heaps->ended)
			blocks_clear(&watch->blocks);
		vec_free(&heaps->ended);
	}
	probed_files_restart(&heaps->allocators, control);
}

void heaps_free(struct heaps *heaps)
{
	heaps_restart(heaps, NULL);
	probed_files_free(&heaps->allocators);
}

void heaps_choose(struct heaps *heaps, uint32_t pid, struct target *target)
{
	watches_choose(&heaps->watches, pid, target);
}

static void count_calls(struct heaps *heaps, struct heap *heap, const struct event *event)
{
	const struct process *process = process_of(heaps, heap->watch.pid);

	if (watches_charge(&heaps->watches, &heap->watch, event->calls, event->time, heaps->budget))
		return;
	log_warning("no longer watching the heap of %s (process %u): it makes over %" PRIu64
		    " calls a second, and each is slowed (raise heap_budget or --heap-budget)",
		    process ? process->comm : "", heap->watch.pid, heaps->budget);
	heaps->detached++;
	send_forget(heaps, heap, now_ns());
	if (process)
		growth_measure(&heap->growth, process);
	end_watch(heaps, heap, "it passed heap_budget");
}

/* A child's inherited blocks count as its parent's. */
void heaps_apply(struct heaps *heaps, const struct event *event)
{
	bool is_new = event->type == EVENT_FORK && event->pid == event->tid;
	struct heap *heap;

	if (!heaps->allocators.control)
		return;
	for (size_t i = heaps->ended.len; (is_new || event->type == EVENT_EXEC) && i--;) {
		if (heaps->ended.at[i].pid == event->pid && heaps->ended.at[i].is_alive)
			retire_watch(heaps, i, heaps->keep_at_exit && is_new);
	}
	heap = heap_of(watches_apply(&heaps->watches, event));
	if (!heap) {
		/* Ignore the events that were in the rings when the watch ended. */
	} else if (event->type == EVENT_SAMPLE && event->sample.block) {
		blocks_add(&heap->blocks, event->sample.block, event->time);
	} else if (event->type == EVENT_HEAP_CALLS) {
		count_calls(heaps, heap, event);
	} else if (event->type == EVENT_FREE) {
		blocks_remove(&heap->blocks, event->block);
	} else if (event->type == EVENT_EXEC) {
		forget_blocks(heaps, heap, event->time);
		heap->growth = (struct growth){ .begun = true }; /* it grows from nothing */
	}
}

void heaps_set_stack(struct heaps *heaps, uint64_t address, uint64_t time,
		     const struct trace *trace, struct amount amount)
{
	struct heap *heap = heap_of(watches_find(&heaps->watches, trace->owner.pid));
	bool found = heap && blocks_set_stack(&heap->blocks, address, time, trace, amount);

	for (size_t i = heaps->ended.len; !found && i--;) {
		struct ended_watch *watch = &heaps->ended.at[i];

		found = watch->pid == trace->owner.pid &&
			blocks_set_stack(&watch->blocks, address, time, trace, amount);
	}
}

static void measure(struct heaps *heaps)
{
	struct heap *heap;

	if (now_ns() - heaps->measured_at < (heaps->keep_at_exit ? COMMAND_MEASURE_NS : NS_PER_SEC))
		return;
	heaps->measured_at = now_ns();
	table_for_each(heap, &heaps->watches.by_pid) {
		const struct process *process = process_of(heaps, heap->watch.pid);

		if (process)
			growth_measure(&heap->growth, process);
	}
	for (size_t i = heaps->ended.len; i--;) {
		if (heaps->ended.at[i].is_alive && !process_of(heaps, heaps->ended.at[i].pid))
			retire_watch(heaps, i, heaps->keep_at_exit);
	}
}

void heaps_run(struct heaps *heaps)
{
	measure(heaps);
	watches_run(&heaps->watches, false);
}

bool heaps_busy(const struct heaps *heaps)
{
	return watches_busy(&heaps->watches);
}

static void note_ended_watch(const struct ended_watch *watch, struct interval *interval)
{
	time_t seconds = (time_t)(watch->time / NS_PER_SEC);
	char size[VALUE_TEXT_SIZE], when[32];
	struct tm parts;

	strftime(when, sizeof(when), "%F %T UTC", gmtime_r(&seconds, &parts));
	interval_add_note(
		interval,
		"the watch of %s (process %u) ended at %s, since %s: the %s in use then are kept here, though they may have been freed since",
		watch->growth.comm, watch->pid, when, watch->why,
		value_format((int64_t)blocks_in_use(&watch->blocks), "bytes", size));
}

void heaps_report(const struct heaps *heaps, struct interval *interval)
{
	const struct heap *heap;

	vec_for_each(watch, &heaps->ended) {
		blocks_report(&watch->blocks, interval);
		if (watch->why)
			note_ended_watch(watch, interval);
		else
			growth_report(&watch->growth, watch->pid, true,
				      blocks_in_use(&watch->blocks), interval);
	}
	table_for_each(heap, &heaps->watches.by_pid) {
		const struct process *process = process_of(heaps, heap->watch.pid);

		blocks_report(&heap->blocks, interval);
		if (!heap->watch.over_budget)
			growth_report(&heap->growth, heap->watch.pid, !process || process->gone_at,
				      blocks_in_use(&heap->blocks), interval);
	}
}

void heaps_mark(const struct heaps *heaps, uint64_t now)
{
	const struct heap *heap;

	table_for_each(heap, &heaps->watches.by_pid)
		blocks_mark(&heap->blocks, now);
	vec_for_each(watch, &heaps->ended)
		blocks_mark(&watch->blocks, now);
}
