// SPDX-License-Identifier: Apache-2.0
#include "heap/heaps.h"

#include <inttypes.h>
#include <unistd.h>

#include "heap/growth.h"
#include "pprof/value.h"

#define COMMAND_MEASURE_NS (50 * NS_PER_MS) /* often, since a command may exit at any moment */
#define BUDGET_SECONDS 5 /* a burst may use this many seconds' worth */

struct heap {
	uint32_t pid;
	struct target *target; /* or NULL; kept since a dropped cgroup sends no more samples */
	uint64_t watched_at; /* the module does not watch children forked before this */
	struct blocks blocks;
	struct growth growth;
	uint64_t paid_until; /* the budget covers the calls so far at this time */
	bool over_budget;
	bool changed; /* it has mappings that have not been examined */
	bool needs_reprobe; /* it mapped its files before it was watched */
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

static struct heap *find(const struct heaps *heaps, uint32_t pid)
{
	return table_get(&heaps->by_pid, &pid, sizeof(pid));
}

static void send_command(struct heaps *heaps, enum pyroprof_command command, uint32_t pid,
			 uint64_t time)
{
	const struct control_setting settings[] = { { PYROPROF_A_PID, pid },
						    { PYROPROF_A_TIME, time } };

	if (heaps->allocators.control)
		control_send(heaps->allocators.control, command, settings, ARRAY_SIZE(settings));
}

static struct heap *add(struct heaps *heaps, uint32_t pid, bool needs_reprobe)
{
	struct heap *heap = xzalloc(sizeof(*heap));

	*heap = (struct heap){ .pid = pid, .changed = true, .needs_reprobe = needs_reprobe };
	table_put(&heaps->by_pid, &heap->pid, sizeof(pid), heap);
	heaps->has_unexamined = true;
	return heap;
}

static void forget_blocks(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	if (heap->blocks.by_address.count)
		send_command(heaps, PYROPROF_CMD_FORGET_HEAP, heap->pid, time);
	blocks_clear(&heap->blocks);
}

static void forget(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	forget_blocks(heaps, heap, time);
	target_hold(&heap->target, NULL);
	free(table_remove(&heaps->by_pid, &heap->pid, sizeof(heap->pid)));
}

/* Takes over @heap's blocks. */
static void end_watch(struct heaps *heaps, struct heap *heap, const char *why)
{
	vec_push(&heaps->ended, { heap->pid, heap->blocks, heap->growth, why,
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
static void forget_exited(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	if (heaps->keep_at_exit && !heap->over_budget &&
	    (heap->blocks.by_address.count || heap->growth.runtime || heap->growth.unprobed[0])) {
		send_command(heaps, PYROPROF_CMD_FORGET_HEAP, heap->pid, time);
		end_watch(heaps, heap, NULL);
	}
	forget(heaps, heap, time);
}

void heaps_init(struct heaps *heaps, struct processes *processes, struct targets *targets,
		struct pool *pool, bool keep_at_exit)
{
	*heaps = (struct heaps){
		.processes = processes,
		.targets = targets,
		.allocators = { .pool = pool,
				.workers = processes->reader.queue.workers,
				.trigger = NO_TRIGGER,
				.subject = "allocations" },
		.keep_at_exit = keep_at_exit,
	};
}

void heaps_restart(struct heaps *heaps, struct control *control)
{
	struct heap *heap;

	table_for_each(heap, &heaps->by_pid) {
		if (heap->blocks.by_address.count)
			end_watch(heaps, heap, "a reload restarted it");
		blocks_clear(&heap->blocks);
		target_hold(&heap->target, NULL);
		free(heap);
	}
	table_free(&heaps->by_pid);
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

static bool is_wanted(struct heaps *heaps, struct target *target)
{
	if (target)
		targets_relabel(heaps->targets, target);
	return !target || target->relabeled.types & TYPE_BIT(TYPE_HEAP);
}

void heaps_choose(struct heaps *heaps, uint32_t pid, struct target *target)
{
	struct heap *heap;

	if (!heaps->allocators.control || !pid)
		return;
	heap = find(heaps, pid);
	if (!is_wanted(heaps, target)) {
		if (heap) {
			send_command(heaps, PYROPROF_CMD_UNWATCH_HEAP, pid, 0);
			forget(heaps, heap, now_ns());
		}
		return;
	}
	if (!heap && pid != (uint32_t)getpid()) {
		send_command(heaps, PYROPROF_CMD_WATCH_HEAP, pid, 0);
		heap = add(heaps, pid, true);
		heap->watched_at = now_ns();
	}
	if (heap)
		target_hold(&heap->target, target);
}

static void count_calls(struct heaps *heaps, struct heap *heap, const struct event *event)
{
	const struct process *process = processes_find(heaps->processes, heap->pid);

	if (!heaps->budget)
		return;
	heap->paid_until =
		MAX(heap->paid_until, event->time) + event->calls * NS_PER_SEC / heaps->budget;
	if (heap->paid_until < event->time + BUDGET_SECONDS * NS_PER_SEC)
		return;
	log_warning("no longer watching the heap of %s (process %u): it makes over %" PRIu64
		    " calls a second, and each is slowed (raise heap_budget or --heap-budget)",
		    process ? process->comm : "", heap->pid, heaps->budget);
	send_command(heaps, PYROPROF_CMD_UNWATCH_HEAP, heap->pid, 0);
	heap->over_budget = true;
	heaps->detached++;
	send_command(heaps, PYROPROF_CMD_FORGET_HEAP, heap->pid, now_ns());
	if (process)
		growth_measure(&heap->growth, process);
	end_watch(heaps, heap, "it passed heap_budget");
}

/* The module watches the child of a watched process. Inherited blocks count as the parent's. */
static void on_fork(struct heaps *heaps, struct heap *former, const struct event *event)
{
	const struct heap *parent = find(heaps, event->parent.pid);

	if (former)
		forget_exited(heaps, former, event->time);
	if (!parent || parent->over_budget)
		return;
	if (event->time > parent->watched_at)
		add(heaps, event->pid, parent->needs_reprobe);
	heaps_choose(heaps, event->pid, parent->target);
}

void heaps_apply(struct heaps *heaps, const struct event *event)
{
	bool is_new = event->type == EVENT_FORK && event->pid == event->tid;
	struct heap *heap;

	if (!heaps->allocators.control)
		return;
	heap = find(heaps, event->pid);
	for (size_t i = heaps->ended.len; (is_new || event->type == EVENT_EXEC) && i--;) {
		if (heaps->ended.at[i].pid == event->pid && heaps->ended.at[i].is_alive)
			retire_watch(heaps, i, heaps->keep_at_exit && is_new);
	}
	if (is_new) {
		on_fork(heaps, heap, event);
	} else if (!heap || heap->over_budget) {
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
	} else if (event->type == EVENT_MMAP) {
		heaps->has_unexamined = heap->changed = true;
	}
}

void heaps_set_stack(struct heaps *heaps, uint64_t address, uint64_t time,
		     const struct trace *trace, struct amount amount)
{
	struct heap *heap = find(heaps, trace->owner.pid);
	bool found = heap && blocks_set_stack(&heap->blocks, address, time, trace, amount);

	for (size_t i = heaps->ended.len; !found && i--;) {
		struct ended_watch *watch = &heaps->ended.at[i];

		found = watch->pid == trace->owner.pid &&
			blocks_set_stack(&watch->blocks, address, time, trace, amount);
	}
}

static void want_probes(struct heaps *heaps, const struct mapping *mapping, uint32_t pid,
			bool reinsert)
{
	const struct file_tables *tables = binaries_version(mapping)->tables;
	const struct probe_file file = probe_file_of(mapping, pid);

	if (tables && (tables->probes.left || tables->info.allocator.problem[0]))
		probed_files_want(&heaps->allocators, &file, tables->probes,
				  tables->info.allocator.problem, reinsert);
}

/* Requests probes for the process's allocators. Returns whether all its files have been read. */
static bool examine(struct heaps *heaps, struct heap *heap)
{
	const struct space *space = processes_sampled(heaps->processes, heap->pid)->space;
	bool known = true;

	/* A stuck process is not worth polling for. It is examined again in a second. */
	if (space_is_unread(space))
		return true;
	for (size_t i = 0; space && i < space->mappings.len; i++) {
		if (binaries_pending(&space->mappings.at[i], heap->pid))
			known = false;
	}
	for (size_t i = 0; space && i < space->mappings.len; i++)
		want_probes(heaps, &space->mappings.at[i], heap->pid, known && heap->needs_reprobe);
	heap->needs_reprobe &= !known;
	return known;
}

static void measure(struct heaps *heaps)
{
	struct heap *heap;

	if (now_ns() - heaps->measured_at < (heaps->keep_at_exit ? COMMAND_MEASURE_NS : NS_PER_SEC))
		return;
	heaps->measured_at = now_ns();
	table_for_each(heap, &heaps->by_pid) {
		const struct process *process = processes_find(heaps->processes, heap->pid);

		if (process)
			growth_measure(&heap->growth, process);
	}
	for (size_t i = heaps->ended.len; i--;) {
		if (heaps->ended.at[i].is_alive &&
		    !processes_find(heaps->processes, heaps->ended.at[i].pid))
			retire_watch(heaps, i, heaps->keep_at_exit);
	}
}

void heaps_run(struct heaps *heaps)
{
	bool all = now_ns() - heaps->examined_at > NS_PER_SEC;
	VEC(struct heap *) ended = { 0 };
	struct heap *heap;

	measure(heaps);
	if (all)
		heaps->examined_at = now_ns();
	if (all || heaps->has_unexamined) {
		heaps->has_unexamined = false;
		table_for_each(heap, &heaps->by_pid) {
			const struct process *process = processes_find(heaps->processes, heap->pid);

			if (!process || !is_wanted(heaps, heap->target))
				vec_push(&ended, heap);
			else if (!heap->over_budget && !process->gone_at && (all || heap->changed))
				heaps->has_unexamined |= heap->changed = !examine(heaps, heap);
		}
	}
	vec_for_each(at, &ended) {
		if (processes_find(heaps->processes, (*at)->pid))
			heaps_choose(heaps, (*at)->pid, (*at)->target);
		else
			forget_exited(heaps, *at, now_ns());
	}
	vec_free(&ended);
	heaps->allocators.paused = work_queue_count_hung(&heaps->processes->reader.queue);
	probed_files_run(&heaps->allocators, heaps->has_unexamined);
}

bool heaps_busy(const struct heaps *heaps)
{
	return heaps->has_unexamined || probed_files_busy(&heaps->allocators);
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
	table_for_each(heap, &heaps->by_pid) {
		const struct process *process = processes_find(heaps->processes, heap->pid);

		blocks_report(&heap->blocks, interval);
		if (!heap->over_budget)
			growth_report(&heap->growth, heap->pid, !process || process->gone_at,
				      blocks_in_use(&heap->blocks), interval);
	}
}

void heaps_mark(const struct heaps *heaps, uint64_t now)
{
	const struct heap *heap;

	table_for_each(heap, &heaps->by_pid)
		blocks_mark(&heap->blocks, now);
	vec_for_each(watch, &heaps->ended)
		blocks_mark(&watch->blocks, now);
}
