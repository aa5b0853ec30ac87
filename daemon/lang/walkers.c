// SPDX-License-Identifier: Apache-2.0
#include "lang/walkers.h"

#include <errno.h>

#include "binary/walker_output.h"
#include "lang/runtime.h"

#define SWEEP_EVERY_NS (5 * NS_PER_SEC)

struct added {
	uint64_t space_hash, id; /* the key */
	uint32_t serial; /* of the image */
};

#define KEY_SIZE offsetof(struct added, serial)

static void unsettle(struct walkers *walkers, struct process *process)
{
	if (!process->unsettled)
		vec_push(&walkers->unsettled, process->pid);
	process->unsettled = true;
}

void walkers_restart(struct walkers *walkers, struct control *control)
{
	struct process *process;

	table_free_values(&walkers->added);
	vec_free(&walkers->unsettled);
	walkers->control = control;
	table_for_each(process, &walkers->processes->by_pid) {
		process->unsettled = false;
		process->examined = 0;
		if (control && process->wanted)
			unsettle(walkers, process);
	}
}

static void take_back(struct walkers *walkers, struct added *added)
{
	const struct control_setting settings[] = { { PYROPROF_A_LAYOUT, added->space_hash },
						    { PYROPROF_A_WALKER, added->id } };

	control_send(walkers->control, PYROPROF_CMD_REMOVE_WALKER, settings, ARRAY_SIZE(settings));
	free(table_remove(&walkers->added, added, KEY_SIZE));
}

static void add(struct walkers *walkers, const struct process *process, const struct walker *walker)
{
	struct added fresh = { process->space_hash, walker->id, walker->tables->serial };
	struct added *added = table_get(&walkers->added, &fresh, KEY_SIZE);
	const struct runtime *runtime = runtime_of(walker->tables->info.runtime.language);
	int result;

	if (added && added->serial == fresh.serial)
		return;
	if (added)
		take_back(walkers, added);
	result = control_add_walker(walkers->control, fresh.space_hash, fresh.id,
				    runtime && runtime->parks, walker->steps, walker->count);
	if (!result) {
		added = xduplicate(&fresh, sizeof(fresh));
		table_put(&walkers->added, added, KEY_SIZE, added);
	}
	if (result && !walkers->told_of_refusal)
		log_warning("%s (process %u) has only native frames, as others may: the module %s",
			    process->comm, process->pid,
			    result == -ENOSPC ? "has no room for its walker"
					      : "refused its walker");
	walkers->told_of_refusal |= result;
}

static void tell_problem(const struct mapping *mapping)
{
	struct file_tables *tables = binaries_version(mapping)->tables;

	if (!tables || !tables->info.runtime.problem[0] || tables->runtime_told)
		return;
	log_warning("%s: %s (try a newer pyroprof)", mapping->binary->path,
		    tables->info.runtime.problem);
	tables->runtime_told = true;
}

/* Any other file is read once a stack runs through it. Returns whether all is done. */
static bool examine(struct walkers *walkers, struct process *process)
{
	const struct space *space = process->space;
	struct walker walker;
	bool settled = true;

	process->examined = walkers->processes->binaries->loads + 1;
	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct mapping *mapping = &space->mappings.at[i];
		bool is_program = process->pid == walkers->chosen && mapping == space_lowest(space);

		if (!mapping->binary->checked_at &&
		    (is_program || runtime_is_hinted(mapping->binary->path)) &&
		    binaries_pending(mapping, process->pid))
			settled = false;
		tell_problem(mapping);
		if (!walker_of(mapping, &walker))
			continue;
		if (!process->space_hash && control_get_space_hash(walkers->control, process->pid,
								   &process->space_hash) == -EAGAIN)
			settled = false;
		if (process->space_hash)
			add(walkers, process, &walker);
	}
	return settled;
}

void walkers_apply(struct walkers *walkers, const struct event *event)
{
	const struct mapping *mapping;
	struct process *process;

	if (walkers->control && event->type == EVENT_SAMPLE && event->sample.space_hash) {
		process = processes_sampled(walkers->processes, event->pid);
		if (process->space_hash != event->sample.space_hash)
			process->examined = 0;
		process->space_hash = event->sample.space_hash;
		if (process->wanted && process->examined <= walkers->processes->binaries->loads &&
		    !examine(walkers, process))
			unsettle(walkers, process);
	} else if (walkers->control && event->type == EVENT_MMAP && event->pid) {
		process = processes_find(walkers->processes, event->pid);
		process->examined = 0;
		mapping = space_find(process->space, event->mapped.start);
		if (process->wanted && mapping &&
		    (runtime_is_hinted(mapping->binary->path) ||
		     (mapping->binary->newest->tables &&
		      mapping->binary->newest->tables->walker.left)))
			unsettle(walkers, process);
	}
}

/* A layout lasts for as long as some process has it. */
static void sweep(struct walkers *walkers)
{
	struct table layouts = { 0 };
	struct process *process;
	struct added *added;

	table_for_each(process, &walkers->processes->by_pid)
		table_put(&layouts, &process->space_hash, sizeof(process->space_hash), process);
	table_for_each(added, &walkers->added) {
		if (!table_get(&layouts, &added->space_hash, sizeof(added->space_hash)))
			take_back(walkers, added);
	}
	table_free(&layouts);
	walkers->swept_at = now_ns();
}

void walkers_run(struct walkers *walkers)
{
	size_t kept = 0;

	vec_for_each(pid, &walkers->unsettled) {
		struct process *process = processes_find(walkers->processes, *pid);

		if (process && process->unsettled)
			process->unsettled = !examine(walkers, process);
		if (process && process->unsettled)
			walkers->unsettled.at[kept++] = *pid;
	}
	walkers->unsettled.len = kept;
	if (walkers->added.count && now_ns() - walkers->swept_at > SWEEP_EVERY_NS)
		sweep(walkers);
}

bool walkers_busy(const struct walkers *walkers)
{
	return walkers->unsettled.len;
}
