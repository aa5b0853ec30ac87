// SPDX-License-Identifier: Apache-2.0
#include "heap/heaps.h"

#include <inttypes.h>
#include <unistd.h>

#define COMMAND_LOOK_NS (50 * NS_PER_MS) /* at its size, since it may end at any moment */
#define BUDGET_SECONDS 5 /* a burst may use this many seconds' worth */

struct heap {
	uint32_t pid;
	struct target *target; /* or NULL. A cgroup that is dropped gives no sample to say so */
	uint64_t watched_at; /* a child from before then is not watched by the module */
	struct blocks blocks;
	struct growth growth;
	uint64_t paid_until; /* when the calls so far will have been within the budget */
	bool over_budget;
	bool changed; /* it may have an allocator that has not been looked at */
	bool probeless; /* it had its files before it was watched */
};

static struct heap *find(const struct heaps *heaps, uint32_t pid)
{
	return table_get(&heaps->by_pid, &pid, sizeof(pid));
}

static void tell_module(struct heaps *heaps, enum pyroprof_command command, uint32_t pid,
			uint64_t time)
{
	const struct control_setting settings[] = { { PYROPROF_A_PID, pid },
						    { PYROPROF_A_TIME, time } };

	if (heaps->allocators.control)
		control_send(heaps->allocators.control, command, settings, ARRAY_SIZE(settings));
}

static void set_target(struct heap *heap, struct target *target)
{
	if (heap->target)
		heap->target->holders--;
	if (target)
		target->holders++;
	heap->target = target;
}

static struct heap *add(struct heaps *heaps, uint32_t pid, bool probeless)
{
	struct heap *heap = xzalloc(sizeof(*heap));

	*heap = (struct heap){ .pid = pid, .changed = true, .probeless = probeless };
	table_put(&heaps->by_pid, &heap->pid, sizeof(pid), heap);
	heaps->unsettled = true;
	return heap;
}

static void forget_blocks(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	if (heap->blocks.by_address.count)
		tell_module(heaps, PYROPROF_CMD_FORGET_HEAP, heap->pid, time);
	blocks_clear(&heap->blocks);
}

static void forget(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	forget_blocks(heaps, heap, time);
	set_target(heap, NULL);
	free(table_remove(&heaps->by_pid, &heap->pid, sizeof(heap->pid)));
}

/* What a command leaves allocated at its exit is what its user is looking for. */
static void bury(struct heaps *heaps, struct heap *heap, uint64_t time)
{
	if (heaps->keep_at_exit && !heap->over_budget &&
	    (heap->blocks.by_address.count || heap->growth.runtime || heap->growth.blind_spot[0])) {
		tell_module(heaps, PYROPROF_CMD_FORGET_HEAP, heap->pid, time);
		ended_add(&heaps->ended, heap->pid, &heap->blocks, &heap->growth, NULL);
	}
	forget(heaps, heap, time);
}

void heaps_init(struct heaps *heaps, struct processes *processes, struct targets *targets,
		struct pool *pool, bool keep_at_exit)
{
	*heaps = (struct heaps){
		.processes = processes,
		.targets = targets,
		.allocators = { .pool = pool, .workers = processes->reader.queue.workers },
		.keep_at_exit = keep_at_exit,
	};
}

void heaps_restart(struct heaps *heaps, struct control *control)
{
	struct heap *heap;

	table_for_each(heap, &heaps->by_pid) {
		if (heap->blocks.by_address.count)
			ended_add(&heaps->ended, heap->pid, &heap->blocks, &heap->growth,
				  "a reload began it anew");
		blocks_clear(&heap->blocks);
		set_target(heap, NULL);
		free(heap);
	}
	table_free(&heaps->by_pid);
	if (!control)
		ended_free(&heaps->ended);
	allocators_restart(&heaps->allocators, control);
}

void heaps_free(struct heaps *heaps)
{
	heaps_restart(heaps, NULL);
	allocators_free(&heaps->allocators);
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
			tell_module(heaps, PYROPROF_CMD_UNWATCH_HEAP, pid, 0);
			forget(heaps, heap, now_ns());
		}
		return;
	}
	if (!heap && pid != (uint32_t)getpid()) {
		tell_module(heaps, PYROPROF_CMD_WATCH_HEAP, pid, 0);
		heap = add(heaps, pid, true);
		heap->watched_at = now_ns();
	}
	if (heap)
		set_target(heap, target);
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
	tell_module(heaps, PYROPROF_CMD_UNWATCH_HEAP, heap->pid, 0);
	heap->over_budget = true;
	heaps->detached++;
	tell_module(heaps, PYROPROF_CMD_FORGET_HEAP, heap->pid, now_ns());
	if (process)
		growth_look(&heap->growth, process);
	ended_add(&heaps->ended, heap->pid, &heap->blocks, &heap->growth, "it passed heap_budget");
}

/* The module watches a child if it did its parent. Inherited blocks count as the parent's. */
static void on_fork(struct heaps *heaps, struct heap *former, const struct event *event)
{
	const struct heap *parent = find(heaps, event->parent.pid);

	if (former)
		bury(heaps, former, event->time);
	if (!parent || parent->over_budget)
		return;
	if (event->time > parent->watched_at)
		add(heaps, event->pid, parent->probeless);
	heaps_choose(heaps, event->pid, parent->target);
}

void heaps_apply(struct heaps *heaps, const struct event *event)
{
	struct heap *heap;

	if (!heaps->allocators.control)
		return;
	heap = find(heaps, event->pid);
	if (event->type == EVENT_EXEC || (event->type == EVENT_FORK && event->pid == event->tid))
		ended_forget(&heaps->ended, event->pid,
			     heaps->keep_at_exit && event->type == EVENT_FORK);
	if (event->type == EVENT_FORK && event->pid == event->tid) {
		on_fork(heaps, heap, event);
	} else if (!heap || heap->over_budget) {
		/* What was on its way when the watch ended. */
	} else if (event->type == EVENT_SAMPLE && event->sample.block) {
		blocks_add(&heap->blocks, event->sample.block, event->time);
	} else if (event->type == EVENT_HEAP_CALLS) {
		count_calls(heaps, heap, event);
	} else if (event->type == EVENT_FREE) {
		blocks_remove(&heap->blocks, event->block);
	} else if (event->type == EVENT_EXEC) {
		forget_blocks(heaps, heap, event->time);
		growth_restart(&heap->growth);
	} else if (event->type == EVENT_MMAP) {
		heaps->unsettled = heap->changed = true;
	}
}

struct blocks *heaps_blocks(struct heaps *heaps, uint32_t pid, uint64_t address)
{
	struct heap *heap = find(heaps, pid);

	if (heap && blocks_has(&heap->blocks, address))
		return &heap->blocks;
	for (size_t i = heaps->ended.len; i--;) {
		struct ended_watch *watch = &heaps->ended.at[i];

		if (watch->pid == pid && blocks_has(&watch->blocks, address))
			return &watch->blocks;
	}
	return NULL;
}

/* Returns whether all of its files were known. */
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
		allocators_want(&heaps->allocators, &space->mappings.at[i], heap->pid,
				known && heap->probeless);
	heap->probeless &= !known;
	return known;
}

static void measure(struct heaps *heaps)
{
	struct heap *heap;

	if (now_ns() - heaps->measured_at < (heaps->keep_at_exit ? COMMAND_LOOK_NS : NS_PER_SEC))
		return;
	heaps->measured_at = now_ns();
	table_for_each(heap, &heaps->by_pid) {
		const struct process *process = processes_find(heaps->processes, heap->pid);

		if (process)
			growth_look(&heap->growth, process);
	}
	ended_sweep(&heaps->ended, heaps->processes, heaps->keep_at_exit);
}

void heaps_run(struct heaps *heaps)
{
	bool all = now_ns() - heaps->examined_at > NS_PER_SEC;
	VEC(struct heap *) ended = { 0 };
	struct heap *heap;

	measure(heaps);
	if (all)
		heaps->examined_at = now_ns();
	if (all || heaps->unsettled) {
		heaps->unsettled = false;
		table_for_each(heap, &heaps->by_pid) {
			const struct process *process = processes_find(heaps->processes, heap->pid);

			if (!process || !is_wanted(heaps, heap->target))
				vec_push(&ended, heap);
			else if (!heap->over_budget && !process->gone_at && (all || heap->changed))
				heaps->unsettled |= heap->changed = !examine(heaps, heap);
		}
	}
	vec_for_each(at, &ended) {
		if (processes_find(heaps->processes, (*at)->pid))
			heaps_choose(heaps, (*at)->pid, (*at)->target);
		else
			bury(heaps, *at, now_ns());
	}
	vec_free(&ended);
	heaps->allocators.paused = work_queue_count_hung(&heaps->processes->reader.queue);
	allocators_run(&heaps->allocators, heaps->unsettled);
}

bool heaps_busy(const struct heaps *heaps)
{
	return heaps->unsettled || allocators_busy(&heaps->allocators);
}

void heaps_report(const struct heaps *heaps, struct interval *interval)
{
	const struct heap *heap;

	ended_report(&heaps->ended, interval);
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
	ended_mark(&heaps->ended, now);
}
