// SPDX-License-Identifier: Apache-2.0
#include "process/processes.h"

#include <stdio.h>

#include "process/maps_scan.h"

#define SLICE_NS (50 * NS_PER_MS)
#define PAUSE_PER_SLICE 3
#define PROCESSES_AT_ONCE 64
#define STALE_MAPPINGS 6144 /* munmap() has no event, so a space this large is read again */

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
	maps_scan_free(process->scan);
	process->space = NULL;
	process->scan = NULL;
	process->main_binary = NULL;
	process->space_hash = process->examined = 0;
	process->epoch = processes->epoch;
}

static void forget(struct processes *processes, uint32_t pid)
{
	struct process *process = table_remove(&processes->by_pid, &pid, sizeof(pid));

	if (process)
		empty_space(processes, process);
	free(process);
}

struct proc_read process_read(const struct process *process)
{
	struct proc_read read = { .task = { .serial = process->serial, .pid = process->pid } };

	set_comm(read.comm, process->comm);
	return read;
}

/* The old mappings may be stale, so a process that has gone is left with none. */
static bool start_maps_scan(struct processes *processes, struct process *process)
{
	if (!procfs_comm((pid_t)process->pid, process->comm)) {
		empty_space(processes, process);
		process->leader_exited = true;
		return false;
	}
	process->epoch = processes->epoch;
	process->just_began = false;
	process->scan = maps_scan_new(processes->binaries, process_read(process));
	return true;
}

/* A side-band gap during the scan leaves the process's epoch behind, which forces a new scan. */
static void end_maps_scan(struct process *process)
{
	struct maps_scan *scan = process->scan;

	if (scan->cut && !process->warned_of_mappings)
		log_warning("process %u (%s) has over %d mappings of code: some will be [unknown]",
			    process->pid, process->comm, MANY_MAPPINGS);
	process->warned_of_mappings |= scan->cut;
	process->kernel_thread = scan->kernel_thread;
	if (*scan->program)
		set_comm(process->program, scan->program);
	if (*scan->executable)
		memcpy(process->executable, scan->executable, EXECUTABLE_SIZE);
	if (scan->broken) {
		process->epoch = 0;
	} else {
		space_release(process->space);
		process->space = maps_scan_result(scan);
		process->space_hash = process->examined = 0;
	}
	maps_scan_free(scan);
	process->scan = NULL;
}

/* A stuck scan may never end, so the old mappings, which could give wrong names, are dropped. */
static void settle_maps_scan(struct process *process)
{
	if (process->scan->ended) {
		end_maps_scan(process);
	} else if (process->scan->stuck && !space_is_unread(process->space)) {
		space_release(process->space);
		process->space = space_unread();
	}
}

static void read_slice(struct processes *processes, struct maps_scan *scan)
{
	uint64_t began_at = now_ns();

	if (scan->ended || scan->stuck || began_at < processes->paused_until)
		return;
	maps_scan_continue(&processes->reader, scan, began_at + SLICE_NS);
	processes->paused_until = now_ns() + PAUSE_PER_SLICE * (now_ns() - began_at);
}

static void read_whole(struct processes *processes, const pid_t *pids, size_t count, bool wanted)
{
	struct maps_scan *scans[PROCESSES_AT_ONCE];
	struct process *started[PROCESSES_AT_ONCE];
	size_t started_count = 0;

	for (size_t i = 0; i < count; i++) {
		struct process *process = find_or_add(processes, pids[i]);

		process->wanted = wanted;
		if (process->scan || !start_maps_scan(processes, process))
			continue;
		scans[started_count] = process->scan;
		started[started_count++] = process;
	}
	maps_scan_step(&processes->reader, scans, started_count);
	for (size_t i = 0; i < started_count; i++) {
		maps_scan_continue(&processes->reader, scans[i], UINT64_MAX);
		settle_maps_scan(started[i]);
	}
}

void processes_init(struct processes *processes, struct binaries *binaries, struct workers *workers,
		    const struct source_config *config)
{
	pid_list pids = { 0 };

	*processes = (struct processes){
		.binaries = binaries,
		.reader.queue = { .type = &proc_read_work, .workers = workers },
		.epoch = 1,
		.want_all = config->scope == SCOPE_HOST && !config->selective,
		.nested = config->scope == SCOPE_HOST && procfs_is_nested(),
	};
	if (processes->nested)
		log_info(
			"this is a nested PID namespace, so only its own processes are profiled (for the whole host, run in the host's)");
	scope_list(config, &pids);
	for (size_t at = 0; at < pids.len; at += PROCESSES_AT_ONCE)
		read_whole(processes, pids.at + at, MIN(pids.len - at, PROCESSES_AT_ONCE),
			   config->scope != SCOPE_CGROUP && !config->selective);
	vec_free(&pids);
}

void processes_free(struct processes *processes)
{
	struct process *process;

	table_for_each(process, &processes->by_pid)
		forget(processes, process->pid);
	table_free(&processes->by_pid);
	work_queue_close(&processes->reader.queue);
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
	char comm[COMM_SIZE];

	if (name)
		return name;
	return procfs_comm((pid_t)tid, comm) ? name_thread(processes, tid, comm) : "";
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
	child->is_forked = true;
	if (!parent) {
		procfs_comm((pid_t)event->parent.pid, child->program);
	} else {
		set_comm(child->program, *parent->program ? parent->program : parent->comm);
		memcpy(child->executable, parent->executable, EXECUTABLE_SIZE);
		child->space = space_hold(parent->space);
		child->main_binary = parent->main_binary;
		child->epoch = parent->scan ? 0 : parent->epoch;
		child->space_hash = parent->space_hash;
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
		process->just_began = true;
		process->is_forked = false;
		process->exec_at = event->time;
		process->undumped_until = 0;
		*process->executable = '\0';
		process->run_by_link = program_name_is_link(event->comm);
		if (!process->run_by_link)
			set_comm(process->program, event->comm);
	}
}

/* If @mapping is anonymous and lies within one file's code, returns that file; or else NULL. */
static const struct binary *overlaid_file(const struct space *space, const struct mapping *mapping)
{
	const struct mapping *first = space_find(space, mapping->start),
			     *last = space_find(space, mapping->end - 1);

	if (mapping->binary->kind != BINARY_ANONYMOUS || !first || !last)
		return NULL;
	return first->binary == last->binary && first->binary->kind == BINARY_FILE ? first->binary
										   : NULL;
}

static void on_mmap(struct processes *processes, const struct event *event)
{
	struct process *process = find_or_add(processes, event->pid);
	struct mapping mapping = mapping_of(processes->binaries, &event->mapped, event->time);
	const struct binary *overlaid = overlaid_file(process->space, &mapping);

	/*
	 * Anonymous code over a file may be that file's own code, moved to huge pages. Over a
	 * library, it may instead mean that the library was unloaded, which only /proc can show.
	 */
	if (overlaid && overlaid == process->main_binary)
		return;
	if (overlaid)
		process->epoch = 0;
	/* The first file mapped after an exec is the program. An executable stack comes earlier. */
	if (process->just_began && event->mapped.id.inode) {
		if (process->run_by_link)
			name_from_path(process->program, COMM_SIZE, event->mapped.path);
		name_from_path(process->executable, EXECUTABLE_SIZE, event->mapped.path);
		process->main_binary = process->epoch == processes->epoch ? mapping.binary : NULL;
		process->just_began = false;
	}
	if (process->wanted)
		binaries_prefetch(&mapping, event->tid);
	if (space_size(process->space) >= STALE_MAPPINGS ||
	    (process->scan && space_size(process->scan->later) >= STALE_MAPPINGS)) {
		process->epoch = 0;
		return;
	}
	if (!space_is_unread(process->space))
		mapping_enter(&process->space, mapping);
	if (process->scan)
		mapping_enter(&process->scan->later, mapping);
}

static void note_exit(struct processes *processes, const struct process *process, uint32_t tid)
{
	struct exited_thread *thread = &processes->exits[processes->exit_count++ % RECENT_EXITS];

	set_comm(thread->name, threads_find(&processes->thread_names, tid) ?: process->comm);
	set_comm(thread->comm, process->comm);
	set_comm(thread->program, process->program);
	memcpy(thread->executable, process->executable, EXECUTABLE_SIZE);
}

void processes_name_reaped(struct processes *processes, const char *thread)
{
	struct process *reaped = find_or_add(processes, 0);

	*reaped->comm = *reaped->program = *reaped->executable = '\0';
	for (size_t age = 1; *thread && age <= MIN(processes->exit_count, RECENT_EXITS); age++) {
		const struct exited_thread *exited =
			&processes->exits[(processes->exit_count - age) % RECENT_EXITS];

		if (!strcmp(exited->name, thread)) {
			set_comm(reaped->comm, exited->comm);
			set_comm(reaped->program, exited->program);
			memcpy(reaped->executable, exited->executable, EXECUTABLE_SIZE);
			return;
		}
	}
}

/* Other threads may outlive the leader, so its exit only makes the process worth checking. */
static void on_exit_event(struct processes *processes, const struct event *event)
{
	struct process *process = processes_find(processes, event->pid);

	if (process)
		note_exit(processes, process, event->tid);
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
		/* Every process outside our PID namespace has pid 0, so the event is of no use. */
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

/* After a side-band gap, the lines of a scan that was stuck may be stale, so they are discarded. */
static void resume_maps_scan(struct processes *processes, struct process *process)
{
	if (maps_scan_hangs(process->scan))
		return;
	if (process->epoch == processes->epoch) {
		maps_scan_step(&processes->reader, &process->scan, 1);
	} else {
		maps_scan_free(process->scan);
		process->scan = NULL;
	}
}

struct process *processes_sampled(struct processes *processes, uint32_t pid)
{
	struct process *process = find_or_add(processes, pid);

	if (process->scan && process->scan->stuck)
		resume_maps_scan(processes, process);
	if (!process->scan && process->epoch != processes->epoch &&
	    start_maps_scan(processes, process))
		maps_scan_step(&processes->reader, &process->scan, 1);
	if (process->scan) {
		read_slice(processes, process->scan);
		settle_maps_scan(process);
	}
	return process;
}

void processes_sweep(struct processes *processes, uint64_t drained_until)
{
	struct process *process;

	table_for_each(process, &processes->by_pid) {
		bool doubtful = process->leader_exited || process->epoch != processes->epoch;

		if (!doubtful)
			process->gone_at = 0;
		else if (thread_had_ended(process->pid, &process->gone_at, drained_until))
			forget(processes, process->pid);
	}
	threads_sweep(&processes->thread_names, drained_until);
}

void processes_mark(const struct processes *processes, uint64_t now)
{
	const struct process *process;

	table_for_each(process, &processes->by_pid) {
		binaries_mark_space(process->space, now);
		if (process->scan)
			maps_scan_mark(process->scan, now);
	}
}
