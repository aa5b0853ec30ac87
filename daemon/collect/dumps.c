// SPDX-License-Identifier: Apache-2.0
#include "collect/dumps.h"

#define SEARCH_GAP_NS NS_PER_SEC
#define RECORD_SEARCH_GAP_NS (100 * NS_PER_MS)
#define TASKS_GAP_NS (40 * NS_PER_MS) /* the least, on average */
#define NO_TASKS_GAP_NS NS_PER_SEC
#define RECORD_PROFILES_GAP_NS (250 * NS_PER_MS) /* a command may exit at any moment */
#define CPU_SHARE 200 /* the reads between two intervals' ends take one part in this of a CPU */
#define RECORD_CPU_SHARE 4
#define WAKE_COST_NS 100000 /* what a read costs the drain thread, about */
#define CLOSING_MAX_NS (3 * NS_PER_SEC)
#define NEW_PROCESS_NS (30 * NS_PER_SEC)
#define RECHECK_NS (30 * NS_PER_SEC) /* for a process that the rules have left out */
#define PROFILES (TYPES_DUMPED & ~TYPE_BIT(TYPE_WALL))

struct dump_task {
	struct task task;
	struct dump dump;
	uint64_t cpu_ns;
};

struct schedule {
	uint64_t read_at, due_at; /* 0 before the first read */
};

struct client {
	struct dumped process;
	struct dump_task *read; /* NULL once it has hung, or the process has ended */
	bool is_reading, has_started, has_hung, has_ended;
	type_set found;
	struct schedule tasks, profiles;
	uint64_t span_ns; /* the time that the current read stands for */
	struct dump_stacks gauges;
	struct dump_stacks last_tasks; /* their methods belong to @read, until it is run again */
	char *notes[TYPE_FIRST_EVENT];
};

static void run_task(struct task *task, void **scratch)
{
	struct dump_task *read = (struct dump_task *)task;
	uint64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	(void)scratch;
	process_memory_open(&read->dump.remote.memory, task->pid, task->pid);
	dump_read(&read->dump);
	read->cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
}

static void free_task(struct task *task)
{
	dump_free(&((struct dump_task *)task)->dump);
	free(task);
}

static void client_free(struct dumps *dumps, struct client *client)
{
	table_remove(&dumps->by_serial, &client->process.serial, sizeof(uint64_t));
	dumps->reads -= client->is_reading;
	task_release(client->read ? &client->read->task : NULL);
	target_hold(&client->process.target, NULL);
	space_release(client->process.space);
	dump_stacks_free(&client->gauges);
	dump_stacks_free(&client->last_tasks);
	for (size_t i = 0; i < ARRAY_SIZE(client->notes); i++)
		free(client->notes[i]);
	free(client);
}

/* A process's totals are kept, so that a change of rate loses none of its allocations. */
void dumps_restart(struct dumps *dumps, const struct source_config *config)
{
	static const struct work_type type = {
		.thread_name = "pyroprof-dumps",
		.loss = "the profiles that runtimes keep are not read",
		.deadline_ns = 3 * NS_PER_SEC,
		.max_hung = 8,
		.idle_ns = 2 * NS_PER_SEC,
	};

	dumps->config = config;
	dumps->started_at = now_ns();
	dumps->searched_at = 0;
	dumps->is_searching = config->types & TYPES_DUMPED;
	dumps->queue.type = &type;
	dumps->queue.workers = dumps->processes->reader.queue.workers;
}

void dumps_free(struct dumps *dumps)
{
	struct client *client;

	work_queue_close(&dumps->queue);
	table_for_each(client, &dumps->by_serial)
		client_free(dumps, client);
	table_free(&dumps->by_serial);
}

/* Sets the files, which are not yet held, and the ops of a runtime that has some of @types. */
static void find_files(const struct space *space, type_set types, struct dump *dump)
{
	for (size_t i = space_size(space);
	     i-- && (!dump->ops || dump->file_count < dump->ops->file_count);) {
		const struct mapping *mapping = &space->mappings.at[i];
		struct file_tables *tables = binaries_version(mapping)->tables;
		const struct runtime *runtime =
			tables ? runtime_row(tables->info.runtime.dump_language) : NULL;
		const struct dump_ops *ops = runtime ? runtime->dump : NULL;
		const struct segment *code = tables ? tables->info.segments : NULL;

		if (!ops || !(ops->types & types) || ops != (dump->ops ?: ops) ||
		    mapping->offset > code->offset)
			continue;
		dump->ops = ops;
		dump->files[dump->file_count++] =
			(struct dump_file){ tables, mapping->start - mapping->offset +
							    code->offset - code->address };
	}
}

static struct owner owner_of(const struct process *process)
{
	struct owner owner = { .pid = process->pid };

	memcpy(owner.process, process->comm, strnlen(process->comm, COMM_SIZE - 1));
	memcpy(owner.thread, owner.process, COMM_SIZE);
	return owner;
}

/* Returns NULL while the target's labels are awaited. */
static struct target *target_of(struct dumps *dumps, const struct process *process)
{
	const struct event event = { .time = now_ns(), .pid = process->pid, .tid = process->pid };
	const struct owner owner = owner_of(process);
	struct target *target = targets_find(dumps->targets, &event, process, &owner);

	dumps->is_searching |= target_is_pending(target);
	if (target_is_pending(target))
		return NULL;
	targets_relabel(dumps->targets, target);
	return target;
}

/* A runtime's second file may be mapped later, as Python's _asyncio is. */
static void set_files(struct dumps *dumps, struct client *client, const struct process *process,
		      const struct dump *found)
{
	struct dump_task *read = xzalloc(sizeof(*read));

	task_release(client->read ? &client->read->task : NULL);
	dump_stacks_free(&client->last_tasks);
	read->task = (struct task){ run_task, free_task, process->serial, .pid = process->pid };
	read->dump = *found;
	for (size_t i = 0; i < found->file_count; i++)
		tables_hold(found->files[i].tables);
	read->dump.is_from_start = !client->profiles.read_at &&
				   process->exec_at >= dumps->started_at &&
				   now_ns() - process->exec_at < NEW_PROCESS_NS;
	client->read = read;
	client->process.heap = runtime_row(found->files->tables->info.runtime.dump_language)->heap;
}

static void examine(struct dumps *dumps, struct process *process)
{
	struct client *client = table_get(&dumps->by_serial, &process->serial, sizeof(uint64_t));
	const struct mapping *program = space_lowest(process->space);
	struct target *target = NULL;
	struct dump found = { 0 };

	if (client ? !client->read || client->is_reading : now_ns() < process->undumped_until)
		return;
	/* An idle program has had no sample, so its file may not have been read. */
	if (!program->binary->checked_at && !process->wanted)
		target = target_of(dumps, process);
	if (program->binary->checked_at
		    ? program->binary->busy
		    : process->wanted || (target && target->relabeled.dumped_types))
		dumps->is_searching |= binaries_pending(program, process->pid);
	find_files(process->space, dumps->config->types, &found);
	if (found.ops && !target)
		target = target_of(dumps, process);
	if (!target)
		return;
	if (!client && !target->relabeled.dumped_types)
		process->undumped_until = now_ns() + RECHECK_NS;
	if (!found.ops)
		return;
	if (!client && target->relabeled.dumped_types & found.ops->types) {
		client = xzalloc(sizeof(*client));
		client->process.serial = process->serial;
		table_put(&dumps->by_serial, &client->process.serial, sizeof(uint64_t), client);
	}
	if (!client)
		return;
	if (!client->read || found.file_count > client->read->dump.file_count)
		set_files(dumps, client, process, &found);
	client->process.owner = owner_of(process);
	memcpy(client->process.executable, process->executable, EXECUTABLE_SIZE);
	target_hold(&client->process.target, target);
	space_release(client->process.space);
	client->process.space = space_hold(process->space);
}

/* A child that has yet to call exec has a copy of its parent's profiles, and of its goroutines. */
static bool may_be_dumped(const struct dumps *dumps, const struct process *process)
{
	const struct mapping *program = space_lowest(process->space);
	const struct file_tables *tables = program ? binaries_version(program)->tables : NULL;

	return program && process->pid && !process->gone_at && !process->kernel_thread &&
	       !(process->is_forked && tables && tables->go.version) &&
	       !processes_is_outside(dumps->processes, process->pid);
}

/* With a cgroup as the scope, every process of the host is known. */
static void search(struct dumps *dumps)
{
	bool by_cgroup = dumps->config->scope == SCOPE_CGROUP;
	struct process *process;
	pid_list members = { 0 };

	dumps->is_searching = false;
	dumps->searched_at = now_ns();
	if (by_cgroup)
		scope_list_cgroup(dumps->config->cgroup_fd, ".", &members);
	vec_sort(&members, compare_pids);
	table_for_each(process, &dumps->processes->by_pid) {
		if (may_be_dumped(dumps, process) &&
		    (!by_cgroup || (members.len && bsearch(&process->pid, members.at, members.len,
							   sizeof(pid_t), compare_pids))))
			examine(dumps, process);
	}
	vec_free(&members);
}

/* Returns the time since the last call. */
static uint64_t advance(struct schedule *schedule)
{
	uint64_t now = now_ns(), before = schedule->read_at ?: now;

	schedule->read_at = now;
	return now - before;
}

static void start_read(struct dumps *dumps, struct client *client, type_set types)
{
	if (!(types & PROFILES))
		dump_stacks_free(&client->last_tasks);
	client->read->dump.wanted = types;
	client->span_ns = advance(types & PROFILES ? &client->profiles : &client->tasks);
	client->is_reading = true;
	dumps->reads++;
	work_queue_submit(&dumps->queue, &client->read->task);
}

/* What the totals grew by while a type was off, or was scraped, belongs to no later interval. */
static void update_types(struct dumps *dumps, struct client *client)
{
	struct dump *dump = &client->read->dump;
	type_set types;

	targets_relabel(dumps->targets, client->process.target);
	types = client->process.target->relabeled.dumped_types & dump->ops->types;
	if (client->has_started && (types ^ client->process.types) & PROFILES) {
		dump_forget(dump);
		dump_stacks_free(&client->last_tasks);
		dump_stacks_free(&client->gauges);
		client->profiles = (struct schedule){ 0 };
	}
	if (!(types & TYPE_BIT(TYPE_WALL)))
		client->tasks = (struct schedule){ 0 };
	client->has_started = true;
	client->process.types = types;
	client->found &= types;
}

/*
 * The two are read apart, so that each is paced by its own cost. Many tasks cost too much to read
 * at each interval's end, so the last read of them stands for the rest of the interval.
 */
static void start_due(struct dumps *dumps, struct client *client)
{
	bool has_tasks, has_profiles;

	update_types(dumps, client);
	has_tasks = client->process.types & TYPE_BIT(TYPE_WALL);
	has_profiles = client->process.types & PROFILES;
	if (has_tasks && client->tasks.read_at && client->tasks.read_at < dumps->closed_at)
		dumps->handler(dumps->context, &client->process, &client->last_tasks,
			       advance(&client->tasks), NULL);
	if (has_profiles &&
	    (client->profiles.due_at <= now_ns() || client->profiles.read_at < dumps->closed_at))
		start_read(dumps, client, client->process.types & PROFILES);
	else if (has_tasks && client->tasks.due_at <= now_ns())
		start_read(dumps, client, TYPE_BIT(TYPE_WALL));
	else if (has_tasks)
		dumps->next_at = MIN(dumps->next_at, client->tasks.due_at);
}

/* The gaps are random, so that no program's rhythm is in step with them. */
static void plan_next(struct dumps *dumps, struct client *client)
{
	const struct dump *dump = &client->read->dump;
	bool one_off = dumps->config->one_off;
	uint64_t gap = (client->read->cpu_ns + WAKE_COST_NS) * MAX(dumps->live_count, 1) *
		       (one_off ? RECORD_CPU_SHARE : CPU_SHARE);

	if (dump->wanted & PROFILES) {
		client->profiles.due_at =
			one_off ? now_ns() + MAX(gap, RECORD_PROFILES_GAP_NS) : UINT64_MAX;
		return;
	}
	gap = MAX(gap, dump->found || one_off ? TASKS_GAP_NS : NO_TASKS_GAP_NS);
	client->tasks.due_at = now_ns() + gap / 2 + gap * (rand_r(&dumps->seed) % 1024) / 1024;
}

static void take_results(struct dumps *dumps, struct client *client)
{
	struct dump *dump = &client->read->dump;

	dumps->handler(dumps->context, &client->process, &dump->sums, client->span_ns, NULL);
	if (dump->wanted & PROFILES)
		dump_stacks_free(&dump->sums);
	else
		client->last_tasks = dump->sums;
	dump->sums = (struct dump_stacks){ 0 };
	client->has_ended = dump->has_ended;
	if (dump->has_ended)
		return;
	client->found = (client->found & ~dump->wanted) | dump->found;
	for (size_t i = 0; i < ARRAY_SIZE(client->notes); i++) {
		if (dump->notes[i].text[0] && !client->notes[i])
			client->notes[i] = xasprintf("%s", dump->notes[i].text);
	}
	if (dump->wanted & PROFILES) {
		dump_stacks_free(&client->gauges);
		client->gauges = dump->gauges;
		dump->gauges = (struct dump_stacks){ 0 };
	}
}

static void finish_read(struct dumps *dumps, struct client *client)
{
	enum task_state state = task_state(&client->read->task);

	if (state == TASK_PENDING)
		return;
	client->is_reading = false;
	dumps->reads--;
	if (state == TASK_HUNG) {
		task_release(&client->read->task);
		client->read = NULL;
		client->has_hung = true;
		client->found = 0;
		dump_stacks_free(&client->gauges);
		return;
	}
	if (state == TASK_DONE)
		take_results(dumps, client);
	plan_next(dumps, client);
}

static bool is_alive(const struct dumps *dumps, const struct client *client)
{
	const struct process *process = processes_find(dumps->processes, client->process.owner.pid);

	return process && process->serial == client->process.serial && !client->has_ended;
}

static bool has_report(const struct client *client)
{
	bool has_note = false;

	for (size_t i = 0; i < ARRAY_SIZE(client->notes); i++)
		has_note |= client->notes[i] != NULL;
	return has_note || client->gauges.values.len;
}

/* `record` keeps what a process last had in use, as that has its leaks, and its target's
 * goroutines. */
static void end_client(struct dumps *dumps, struct client *client)
{
	if (!dumps->config->one_off || !has_report(client)) {
		client_free(dumps, client);
		return;
	}
	task_release(client->read ? &client->read->task : NULL);
	client->read = NULL;
	dump_stacks_free(&client->last_tasks);
	client->has_ended = true;
	if (client->process.owner.pid != (uint32_t)dumps->config->pid)
		client->process.types &= ~TYPE_BIT(TYPE_GOROUTINE);
}

void dumps_run(struct dumps *dumps)
{
	uint64_t gap = dumps->config->one_off || dumps->is_searching ? RECORD_SEARCH_GAP_NS
								     : SEARCH_GAP_NS;
	struct client *client;
	size_t live_count = 0;

	if (dumps->config->types & TYPES_DUMPED && now_ns() - dumps->searched_at > gap)
		search(dumps);
	if (dumps->reads)
		work_queue_poll(&dumps->queue);
	dumps->next_at = UINT64_MAX;
	table_for_each(client, &dumps->by_serial) {
		if (client->is_reading)
			finish_read(dumps, client);
		if (!client->is_reading && !is_alive(dumps, client)) {
			end_client(dumps, client);
			continue;
		}
		live_count++;
		if (client->read && !client->is_reading)
			start_due(dumps, client);
	}
	dumps->live_count = live_count;
}

uint64_t dumps_rest_ns(const struct dumps *dumps)
{
	uint64_t now = now_ns();

	return dumps->by_serial.count ? dumps->next_at - MIN(dumps->next_at, now) : UINT64_MAX;
}

void dumps_close(struct dumps *dumps)
{
	dumps->closed_at = now_ns();
	dumps_run(dumps);
}

bool dumps_are_closing(const struct dumps *dumps)
{
	const struct client *client;

	if (!dumps->reads || now_ns() - dumps->closed_at > CLOSING_MAX_NS)
		return false;
	table_for_each(client, &dumps->by_serial) {
		/* A read of tasks that began after the end belongs to the next interval. */
		if (client->is_reading && (client->read->dump.wanted & PROFILES ||
					   client->tasks.read_at < dumps->closed_at))
			return true;
	}
	return false;
}

bool dumps_are_starting(const struct dumps *dumps)
{
	const struct client *client;

	table_for_each(client, &dumps->by_serial) {
		if (client->is_reading && client->process.types & PROFILES &&
		    !client->profiles.due_at)
			return true;
	}
	return dumps->is_searching;
}

type_set dumps_replaced_types(const struct dumps *dumps, uint64_t serial)
{
	const struct client *client = table_get(&dumps->by_serial, &serial, sizeof(serial));

	return client ? client->found & (TYPE_BIT(TYPE_BLOCK) | TYPE_BIT(TYPE_MUTEX)) : 0;
}

void dumps_report(struct dumps *dumps, struct interval *first, bool with_notes)
{
	struct client *client;

	table_for_each(client, &dumps->by_serial) {
		const struct owner *owner = &client->process.owner;

		dumps->handler(dumps->context, &client->process, &client->gauges, 0, first);
		for (struct interval *at = first; with_notes && at && at->type < TYPE_FIRST_EVENT;
		     at = at->next) {
			const char *note =
				!client->has_hung
					? client->notes[at->type]
					: "does not answer, so its runtime's own records are not read";

			if (note && client->process.types & TYPE_BIT(at->type))
				interval_add_note(at, "%s (process %u) %s", owner->process,
						  owner->pid, note);
			free(client->notes[at->type]);
			client->notes[at->type] = NULL;
		}
	}
}

void dumps_mark(const struct dumps *dumps, uint64_t now)
{
	const struct client *client;

	table_for_each(client, &dumps->by_serial)
		binaries_mark_space(client->process.space, now);
}
