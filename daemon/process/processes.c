// SPDX-License-Identifier: Apache-2.0
#include "process/processes.h"

#include <stdio.h>

#include "process/reading.h"
#include "source/scope.h"

#define SLICE_NS (50 * NS_PER_MS)
#define REST_PER_SLICE 3
#define STALE_MAPPINGS 6144 /* no event tells of an unmapping, so here a space is read afresh */

static void set_comm(char *to, const char *comm)
{
	snprintf(to, COMM_SIZE, "%s", comm);
}

struct process *processes_find(struct processes *processes, uint32_t pid)
{
	return table_get(&processes->by_pid, &pid, sizeof(pid));
}

static struct process *find_or_add(struct processes *processes, uint32_t pid)
{
	struct process *process = processes_find(processes, pid);

	if (!process) {
		process = xzalloc(sizeof(*process));
		process->pid = pid;
		process->serial = ++processes->last_serial;
		process->wanted = processes->want_all;
		table_put(&processes->by_pid, &process->pid, sizeof(pid), process);
	}
	return process;
}

static void empty_space(struct processes *processes, struct process *process)
{
	space_release(process->space);
	reading_free(process->reading);
	process->space = NULL;
	process->reading = NULL;
	process->layout = process->examined = 0;
	process->epoch = processes->epoch;
}

static void forget(struct processes *processes, uint32_t pid)
{
	struct process *process = table_remove(&processes->by_pid, &pid, sizeof(pid));

	if (process)
		empty_space(processes, process);
	free(process);
}

/* What was known may be stale, so a process that is gone is left with no mappings at all. */
static void start_reading(struct processes *processes, struct process *process)
{
	struct procfs_stat stat;

	if (!procfs_stat((pid_t)process->pid, &stat)) {
		empty_space(processes, process);
		process->leader_exited = true;
		return;
	}
	set_comm(process->comm, stat.comm);
	process->kernel_thread = stat.kernel_thread;
	process->epoch = processes->epoch;
	process->reading =
		reading_start(processes->binaries, (pid_t)process->pid, stat.kernel_thread);
}

/* A gap that came during the reading calls for another. */
static void end_reading(struct process *process)
{
	struct reading *reading = process->reading;

	if (reading->cut && !process->crowded)
		log_warning("process %u (%s) has over %d mappings of code: some will be [unknown]",
			    process->pid, process->comm, MANY_MAPPINGS);
	process->crowded |= reading->cut;
	if (reading->broken) {
		process->epoch = 0;
	} else {
		space_release(process->space);
		process->space = reading_result(reading);
		process->layout = process->examined = 0;
	}
	reading_free(reading);
	process->reading = NULL;
}

static void read_slice(struct processes *processes, struct reading *reading)
{
	uint64_t began_at = now_ns();

	if (began_at < processes->rests_until)
		return;
	reading_continue(reading, began_at + SLICE_NS);
	processes->rests_until = now_ns() + REST_PER_SLICE * (now_ns() - began_at);
}

void processes_init(struct processes *processes, struct binaries *binaries,
		    const struct source_config *config)
{
	pid_list pids = { 0 };

	*processes = (struct processes){
		.binaries = binaries,
		.epoch = 1,
		.want_all = config->scope == SCOPE_HOST && !config->selective,
	};
	scope_list(config, &pids);
	vec_for_each(pid, &pids) {
		struct process *process = find_or_add(processes, *pid);

		process->wanted = config->scope != SCOPE_CGROUP && !config->selective;
		start_reading(processes, process);
		if (!process->reading)
			continue;
		reading_continue(process->reading, UINT64_MAX);
		end_reading(process);
	}
	vec_free(&pids);
}

void processes_free(struct processes *processes)
{
	struct process *process;

	table_for_each(process, &processes->by_pid) {
		empty_space(processes, process);
		free(process);
	}
	table_free(&processes->by_pid);
	threads_forget_all(&processes->thread_names);
}

static const char *name_thread(struct processes *processes, uint32_t tid, const char *comm)
{
	char *name = threads_find_or_add(&processes->thread_names, tid, COMM_SIZE);

	set_comm(name, comm);
	return name;
}

const char *processes_thread_name(struct processes *processes, uint32_t tid)
{
	const char *name = threads_find(&processes->thread_names, tid);
	struct procfs_stat stat;

	if (name)
		return name;
	return procfs_stat((pid_t)tid, &stat) ? name_thread(processes, tid, stat.comm) : "";
}

static void on_fork(struct processes *processes, const struct event *event)
{
	const char *comm = processes_thread_name(processes, event->parent.tid);
	struct process *parent, *child;

	comm = name_thread(processes, event->tid, comm);
	if (event->pid != event->tid)
		return;
	forget(processes, event->pid);
	parent = processes_find(processes, event->parent.pid);
	child = find_or_add(processes, event->pid);
	set_comm(child->comm, comm);
	if (parent) {
		child->space = space_hold(parent->space);
		child->epoch = parent->reading ? 0 : parent->epoch;
		child->layout = parent->layout;
		child->wanted = parent->wanted;
		child->kernel_thread = parent->kernel_thread;
	}
}

static void on_comm(struct processes *processes, const struct event *event)
{
	struct process *process = find_or_add(processes, event->pid);

	name_thread(processes, event->tid, event->comm);
	if (event->pid == event->tid)
		set_comm(process->comm, event->comm);
	if (event->type == EVENT_EXEC) {
		empty_space(processes, process);
		process->serial = ++processes->last_serial;
		process->kernel_thread = false;
		process->leader_exited = false;
	}
}

static void on_mmap(struct processes *processes, const struct event *event)
{
	struct process *process = find_or_add(processes, event->pid);
	struct mapping mapping = mapping_of(processes->binaries, &event->mapped, event->time);

	if (process->wanted)
		binaries_prefetch(&mapping, event->tid);
	if (space_size(process->space) >= STALE_MAPPINGS) {
		process->epoch = 0;
		return;
	}
	mapping_enter(&process->space, mapping);
	if (process->reading)
		mapping_enter(&process->reading->later, mapping);
}

/* Other threads may outlive the leader, so its exit only makes the process worth checking. */
static void on_exit_event(struct processes *processes, const struct event *event)
{
	struct process *process = processes_find(processes, event->pid);

	threads_forget(&processes->thread_names, event->tid);
	if (process && event->pid == event->tid)
		process->leader_exited = true;
}

void processes_apply(struct processes *processes, const struct event *event)
{
	if (event->type == EVENT_GAP) {
		processes->epoch++;
		threads_forget_all(&processes->thread_names);
	} else if (!event->pid) {
		/* It is outside our PID namespace, where every process has this id. */
	} else if (event->type == EVENT_FORK) {
		on_fork(processes, event);
	} else if (event->type == EVENT_COMM || event->type == EVENT_EXEC) {
		on_comm(processes, event);
	} else if (event->type == EVENT_MMAP) {
		on_mmap(processes, event);
	} else if (event->type == EVENT_EXIT) {
		on_exit_event(processes, event);
	}
}

struct process *processes_sampled(struct processes *processes, uint32_t pid)
{
	struct process *process = find_or_add(processes, pid);

	if (!process->reading && process->epoch != processes->epoch)
		start_reading(processes, process);
	if (process->reading && !process->reading->ended)
		read_slice(processes, process->reading);
	if (process->reading && process->reading->ended)
		end_reading(process);
	return process;
}

void processes_sweep(struct processes *processes, uint64_t drained_until)
{
	VEC(uint32_t) ended = { 0 };
	struct process *process;

	table_for_each(process, &processes->by_pid) {
		bool doubtful = process->leader_exited || process->epoch != processes->epoch;

		if (!doubtful)
			process->gone_at = 0;
		else if (thread_had_ended(process->pid, &process->gone_at, drained_until))
			vec_push(&ended, process->pid);
	}
	vec_for_each(pid, &ended)
		forget(processes, *pid);
	vec_free(&ended);
	threads_sweep(&processes->thread_names, drained_until);
}

void processes_touch(const struct processes *processes, uint64_t now)
{
	const struct process *process;

	table_for_each(process, &processes->by_pid) {
		binaries_touch_space(process->space, now);
		if (process->reading)
			reading_touch(process->reading, now);
	}
}
