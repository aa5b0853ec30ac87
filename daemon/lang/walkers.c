// SPDX-License-Identifier: Apache-2.0
#include "lang/walkers.h"

#include <errno.h>

#include "binary/walker_output.h"
#include "lang/runtime.h"

#define SWEEP_EVERY_NS (5 * NS_PER_SEC)

struct loaded_walker {
	uint64_t space_hash, id; /* the key */
	uint32_t serial; /* of the file's tables */
};

#define KEY_SIZE offsetof(struct loaded_walker, serial)

static void queue_process(struct walkers *walkers, struct process *process)
{
	if (!process->to_examine)
		vec_push(&walkers->to_examine, process->pid);
	process->to_examine = true;
}

void walkers_restart(struct walkers *walkers, struct control *control)
{
	struct process *process;

	table_free_values(&walkers->loaded);
	vec_free(&walkers->to_examine);
	walkers->control = control;
	table_for_each(process, &walkers->processes->by_pid) {
		process->to_examine = false;
		process->examined = 0;
		if (control && process->wanted)
			queue_process(walkers, process);
	}
}

static void unload(struct walkers *walkers, struct loaded_walker *loaded)
{
	const struct control_setting settings[] = { { PYROPROF_A_LAYOUT, loaded->space_hash },
						    { PYROPROF_A_WALKER, loaded->id } };

	control_send(walkers->control, PYROPROF_CMD_REMOVE_WALKER, settings, ARRAY_SIZE(settings));
	free(table_remove(&walkers->loaded, loaded, KEY_SIZE));
}

static void add(struct walkers *walkers, const struct process *process, const struct walker *walker)
{
	struct loaded_walker fresh = { process->space_hash, walker->id, walker->tables->serial };
	struct loaded_walker *loaded = table_get(&walkers->loaded, &fresh, KEY_SIZE);
	const struct runtime *runtime = runtime_of(walker->tables->info.runtime.language);
	int result;

	if (loaded && loaded->serial == fresh.serial)
		return;
	if (loaded)
		unload(walkers, loaded);
	result = control_add_walker(walkers->control, fresh.space_hash, fresh.id,
				    runtime && runtime->parks, walker->steps, walker->count);
	if (!result) {
		loaded = xduplicate(&fresh, sizeof(fresh));
		table_put(&walkers->loaded, loaded, KEY_SIZE, loaded);
	}
	if (result && !walkers->warned_of_refusal)
		log_warning("%s (process %u) has only native frames, as others may: the module %s",
			    process->comm, process->pid,
			    result == -ENOSPC ? "has no room for its walker"
					      : "refused its walker");
	walkers->warned_of_refusal |= result;
}

static void warn_of_problem(const struct mapping *mapping)
{
	struct file_tables *tables = binaries_version(mapping)->tables;

	if (!tables || !tables->info.runtime.problem[0] || tables->runtime_warned)
		return;
	log_warning("%s: %s (try a newer pyroprof)", mapping->binary->path,
		    tables->info.runtime.problem);
	tables->runtime_warned = true;
}

/* Loads the walkers of @process. Returns false while a likely runtime file is still unread. */
static bool examine(struct walkers *walkers, struct process *process)
{
	const struct space *space = process->space;
	struct walker walker;
	bool done = true;

	process->examined = walkers->processes->binaries->loads + 1;
	for (size_t i = 0; space && i < space->mappings.len; i++) {
		const struct mapping *mapping = &space->mappings.at[i];
		bool is_program = process->pid == walkers->chosen && mapping == space_lowest(space);

		if (!mapping->binary->checked_at &&
		    (is_program || runtime_is_hinted(mapping->binary->path)) &&
		    binaries_pending(mapping, process->pid))
			done = false;
		warn_of_problem(mapping);
		if (!walker_count(mapping))
			continue;
		if (!process->space_hash && control_get_space_hash(walkers->control, process->pid,
								   &process->space_hash) == -EAGAIN)
			done = false;
		/* The module runs the newest first. */
		for (size_t left = process->space_hash ? walker_count(mapping) : 0; left--;) {
			walker_of(mapping, left, &walker);
			add(walkers, process, &walker);
		}
	}
	return done;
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
			queue_process(walkers, process);
	} else if (walkers->control && event->type == EVENT_MMAP && event->pid) {
		process = processes_find(walkers->processes, event->pid);
		process->examined = 0;
		mapping = space_find(process->space, event->mapped.start);
		if (process->wanted && mapping &&
		    (runtime_is_hinted(mapping->binary->path) ||
		     (mapping->binary->newest->tables &&
		      mapping->binary->newest->tables->walker.left)))
			queue_process(walkers, process);
	}
}

/* Unloads the walkers of the address spaces that no process has any more. */
static void sweep(struct walkers *walkers)
{
	struct table in_use = { 0 };
	struct process *process;
	struct loaded_walker *loaded;

	table_for_each(process, &walkers->processes->by_pid)
		table_put(&in_use, &process->space_hash, sizeof(process->space_hash), process);
	table_for_each(loaded, &walkers->loaded) {
		if (!table_get(&in_use, &loaded->space_hash, sizeof(loaded->space_hash)))
			unload(walkers, loaded);
	}
	table_free(&in_use);
	walkers->swept_at = now_ns();
}

void walkers_run(struct walkers *walkers)
{
	size_t kept = 0;

	vec_for_each(pid, &walkers->to_examine) {
		struct process *process = processes_find(walkers->processes, *pid);

		if (process && process->to_examine)
			process->to_examine = !examine(walkers, process);
		if (process && process->to_examine)
			walkers->to_examine.at[kept++] = *pid;
	}
	walkers->to_examine.len = kept;
	if (walkers->loaded.count && now_ns() - walkers->swept_at > SWEEP_EVERY_NS)
		sweep(walkers);
}

bool walkers_busy(const struct walkers *walkers)
{
	return walkers->to_examine.len;
}
