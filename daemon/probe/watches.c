// SPDX-License-Identifier: Apache-2.0
#include "probe/watches.h"

#include <unistd.h>

#define BUDGET_SECONDS 5 /* a burst may use this many seconds' worth */

struct watch *watches_find(const struct watches *watches, uint32_t pid)
{
	return table_get(&watches->by_pid, &pid, sizeof(pid));
}

static void set_watched(struct watches *watches, uint32_t pid, bool wanted)
{
	const struct probed_files *files = watches->files;
	const struct control_setting settings[] = { { PYROPROF_A_PID, pid },
						    { PYROPROF_A_TRIGGER, files->trigger } };

	if (files->trigger == NO_TRIGGER)
		control_send(files->control,
			     wanted ? PYROPROF_CMD_WATCH_HEAP : PYROPROF_CMD_UNWATCH_HEAP, settings,
			     1);
	else
		control_send(files->control,
			     wanted ? PYROPROF_CMD_WATCH_PROCESS : PYROPROF_CMD_UNWATCH_PROCESS,
			     settings, ARRAY_SIZE(settings));
}

static struct watch *add(struct watches *watches, uint32_t pid, bool needs_reprobe)
{
	struct watch *watch = xzalloc(watches->ops->size);

	*watch = (struct watch){ .pid = pid, .changed = true, .needs_reprobe = needs_reprobe };
	table_put(&watches->by_pid, &watch->pid, sizeof(pid), watch);
	watches->has_unexamined = true;
	return watch;
}

static void forget(struct watches *watches, struct watch *watch)
{
	target_hold(&watch->target, NULL);
	free(table_remove(&watches->by_pid, &watch->pid, sizeof(watch->pid)));
}

static void end(struct watches *watches, struct watch *watch, uint64_t time, bool has_exited)
{
	if (!has_exited)
		set_watched(watches, watch->pid, false);
	if (watches->ops->end)
		watches->ops->end(watches, watch, time, has_exited);
	forget(watches, watch);
}

static bool is_wanted(struct watches *watches, struct target *target)
{
	if (target)
		targets_relabel(watches->targets, target);
	return !target || target->relabeled.types & TYPE_BIT(watches->type);
}

void watches_choose(struct watches *watches, uint32_t pid, struct target *target)
{
	struct watch *watch;

	if (!watches->files->control || !pid)
		return;
	watch = watches_find(watches, pid);
	if (!is_wanted(watches, target)) {
		if (watch)
			end(watches, watch, now_ns(), false);
		return;
	}
	if (!watch && pid != (uint32_t)getpid()) {
		set_watched(watches, pid, true);
		watch = add(watches, pid, true);
		watch->watched_at = now_ns();
	}
	if (watch)
		target_hold(&watch->target, target);
}

/* The module watches the child of a watched process. */
static void on_fork(struct watches *watches, struct watch *former, const struct event *fork)
{
	const struct watch *parent = watches_find(watches, fork->parent.pid);

	if (former)
		end(watches, former, fork->time, true);
	if (!parent || parent->over_budget)
		return;
	if (fork->time > parent->watched_at)
		add(watches, fork->pid, parent->needs_reprobe);
	watches_choose(watches, fork->pid, parent->target);
}

struct watch *watches_apply(struct watches *watches, const struct event *event)
{
	struct watch *watch = watches_find(watches, event->pid);

	if (event->type == EVENT_FORK && event->pid == event->tid) {
		on_fork(watches, watch, event);
		return NULL;
	}
	if (!watch || watch->over_budget)
		return NULL;
	if (event->type == EVENT_MMAP)
		watches->has_unexamined = watch->changed = true;
	return watch;
}

bool watches_charge(struct watches *watches, struct watch *watch, uint64_t hits, uint64_t time,
		    uint64_t budget)
{
	if (!budget)
		return true;
	watch->paid_until = MAX(watch->paid_until, time) + hits * NS_PER_SEC / budget;
	watch->over_budget = watch->paid_until >= time + BUDGET_SECONDS * NS_PER_SEC;
	if (watch->over_budget)
		set_watched(watches, watch->pid, false);
	return !watch->over_budget;
}

/* Returns whether all of the files are known. */
static bool want_probes(struct watches *watches, const struct watch *watch,
			const struct space *space, bool reinsert)
{
	bool known = true;

	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct mapping *mapping = &space->mappings.at[i];

		if (binaries_pending(mapping, watch->pid))
			known = false;
		else if (binaries_version(mapping)->tables)
			known &= watches->ops->want_probes(watches, watch, mapping, reinsert);
	}
	return known;
}

/* Requests probes in the process's files. Returns whether all of them are known. */
static bool examine(struct watches *watches, struct watch *watch)
{
	const struct space *space = processes_sampled(watches->processes, watch->pid)->space;

	/* A stuck process is not worth polling for. It is examined again in a second. */
	if (space_is_unread(space))
		return true;
	if (!want_probes(watches, watch, space, false))
		return false;
	if (watch->needs_reprobe)
		want_probes(watches, watch, space, true);
	watch->needs_reprobe = false;
	return true;
}

static void examine_all(struct watches *watches, bool every_one)
{
	struct watch *watch;

	watches->has_unexamined = false;
	table_for_each(watch, &watches->by_pid) {
		const struct process *process = processes_find(watches->processes, watch->pid);

		if (!process || !is_wanted(watches, watch->target))
			end(watches, watch, now_ns(), !process);
		else if (!watch->over_budget && !process->gone_at && (every_one || watch->changed))
			watches->has_unexamined |= watch->changed = !examine(watches, watch);
	}
}

void watches_run(struct watches *watches, bool unknown)
{
	bool every_one = now_ns() - watches->examined_at > NS_PER_SEC;

	if (every_one)
		watches->examined_at = now_ns();
	if (every_one || watches->has_unexamined)
		examine_all(watches, every_one);
	watches->has_unexamined |= unknown;
	watches->files->paused = work_queue_count_hung(&watches->processes->reader.queue);
	probed_files_run(watches->files, watches->has_unexamined);
}

bool watches_busy(const struct watches *watches)
{
	return watches->has_unexamined || probed_files_busy(watches->files);
}

void watches_clear(struct watches *watches)
{
	struct watch *watch;

	table_for_each(watch, &watches->by_pid)
		forget(watches, watch);
	table_free(&watches->by_pid);
}
