// SPDX-License-Identifier: Apache-2.0
#include "probe/user_events.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define BUDGET_SECONDS 5 /* a burst may use this many seconds' worth */
#define LIBRARY_DIRECTORIES "/{usr/,}lib{64,,/*-linux-gnu}"

struct watch {
	uint32_t pid;
	struct target *target; /* or NULL; kept since a dropped cgroup sends no more samples */
	uint64_t watched_at; /* the module does not watch children forked before this */
	uint64_t paid_until; /* the budget covers the hits so far at this time */
	bool over_budget;
	bool changed; /* it has mappings that have not been examined */
	bool needs_reprobe; /* it mapped its files before it was watched */
};

struct user_event {
	struct probe_search search;
	struct table watches; /* by pid */
	VEC(struct probe_file) expected; /* each owns its path */
	bool has_unexamined;
	bool had_sites; /* some file has had places to probe since the last report */
	uint64_t examined_at;
};

#define for_each_active(event, events)                                           \
	for (struct user_event **at = (events)->all.at, *(event);                \
	     at < (events)->all.at + (events)->all.len && ((event) = *at); at++) \
		if ((event)->search.files.control)

static struct watch *find(const struct user_event *event, uint32_t pid)
{
	return table_get(&event->watches, &pid, sizeof(pid));
}

static void set_watched(struct user_event *event, uint32_t pid, bool wanted)
{
	const struct probed_files *files = &event->search.files;
	const struct control_setting settings[] = { { PYROPROF_A_TRIGGER, files->trigger },
						    { PYROPROF_A_PID, pid } };

	control_send(files->control,
		     wanted ? PYROPROF_CMD_WATCH_PROCESS : PYROPROF_CMD_UNWATCH_PROCESS, settings,
		     ARRAY_SIZE(settings));
}

static struct watch *add(struct user_event *event, uint32_t pid, bool needs_reprobe)
{
	struct watch *watch = xzalloc(sizeof(*watch));

	*watch = (struct watch){ .pid = pid, .changed = true, .needs_reprobe = needs_reprobe };
	table_put(&event->watches, &watch->pid, sizeof(pid), watch);
	event->has_unexamined = true;
	return watch;
}

static void forget(struct user_event *event, struct watch *watch)
{
	target_hold(&watch->target, NULL);
	free(table_remove(&event->watches, &watch->pid, sizeof(watch->pid)));
}

static void stop(struct user_event *event)
{
	struct watch *watch;

	table_for_each(watch, &event->watches)
		forget(event, watch);
	table_free(&event->watches);
	vec_for_each(file, &event->expected)
		free((char *)file->path);
	vec_free(&event->expected);
	probed_files_restart(&event->search.files, NULL);
}

static struct user_event *event_of(struct user_events *events, const struct event_spec *spec)
{
	struct user_event *event;

	vec_for_each(known, &events->all) {
		if ((*known)->search.spec == spec)
			return *known;
	}
	event = xzalloc(sizeof(*event));
	event->search.spec = spec;
	event->search.pool = events->pool;
	event->search.files = (struct probed_files){
		.pool = events->quick,
		.workers = events->processes->reader.queue.workers,
		.subject = profile_types[spec->type].name,
	};
	vec_push(&events->all, event);
	return event;
}

void user_events_restart(struct user_events *events, const struct source_config *config,
			 struct control *control)
{
	vec_for_each(event, &events->all)
		stop(*event);
	for (unsigned int i = 0; i < config->events.len; i++) {
		const struct event_spec *spec = config->events.at[i];
		struct probe_search *search;

		if (!(KIND_BIT(spec->kind) & KINDS_IN_USER) ||
		    !(config->types & TYPE_BIT(spec->type)))
			continue;
		search = &event_of(events, spec)->search;
		search->is_quiet = config->one_off;
		search->files.trigger = (int)i;
		probed_files_restart(&search->files, control);
	}
}

void user_events_free(struct user_events *events)
{
	vec_for_each(event, &events->all) {
		stop(*event);
		probe_search_free(&(*event)->search);
		free(*event);
	}
	vec_free(&events->all);
}

static bool is_wanted(struct user_events *events, struct user_event *event, struct target *target)
{
	if (target)
		targets_relabel(events->targets, target);
	return !target || target->relabeled.types & TYPE_BIT(event->search.spec->type);
}

static void choose(struct user_events *events, struct user_event *event, uint32_t pid,
		   struct target *target)
{
	struct watch *watch = find(event, pid);

	if (!is_wanted(events, event, target)) {
		if (watch) {
			set_watched(event, pid, false);
			forget(event, watch);
		}
		return;
	}
	if (!watch && pid != (uint32_t)getpid()) {
		set_watched(event, pid, true);
		watch = add(event, pid, true);
		watch->watched_at = now_ns();
	}
	if (watch)
		target_hold(&watch->target, target);
}

void user_events_choose(struct user_events *events, uint32_t pid, struct target *target)
{
	for_each_active(event, events) {
		if (pid)
			choose(events, event, pid, target);
	}
}

static void expect_file(struct user_event *event, uint32_t pid, const char *given)
{
	struct probe_file file = { .locator.task = pid, .path = realpath(given, NULL) };
	struct stat status;

	if (!file.path || stat(file.path, &status)) {
		free((char *)file.path);
		return;
	}
	file.locator.id = (struct file_id){ .inode = status.st_ino,
					    .major = major(status.st_dev),
					    .minor = minor(status.st_dev) };
	file.signature = (struct stat_signature){ status.st_size, timespec_ns(status.st_mtim),
						  timespec_ns(status.st_ctim) };
	vec_append(&event->expected, &file, 1);
}

static void expect_library(struct user_event *event, uint32_t pid, const char *name)
{
	char *pattern = xasprintf(LIBRARY_DIRECTORIES "/%s{,.so}{,.[0-9],.[0-9].[0-9]}", name);
	glob_t found = { 0 };

	glob(pattern, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		/* A bare .so is for the linker, and may be a script. */
		if (!ends_with(found.gl_pathv[i], ".so") || ends_with(name, ".so"))
			expect_file(event, pid, found.gl_pathv[i]);
	}
	globfree(&found);
	free(pattern);
}

void user_events_expect(struct user_events *events, uint32_t pid, const char *program)
{
	for_each_active(event, events) {
		const char *place = event->search.spec->place;

		if (strchr(place, '/')) {
			expect_file(event, pid, place);
		} else {
			expect_file(event, pid, program);
			expect_library(event, pid, *place ? place : "libstdc++");
		}
		event->has_unexamined = true;
	}
}

static void count_hits(struct user_events *events, struct user_event *event, struct watch *watch,
		       const struct event *hits)
{
	const struct process *process = processes_find(events->processes, watch->pid);

	if (!events->budget)
		return;
	watch->paid_until =
		MAX(watch->paid_until, hits->time) + hits->hits.count * NS_PER_SEC / events->budget;
	if (watch->paid_until < hits->time + BUDGET_SECONDS * NS_PER_SEC)
		return;
	log_warning(
		"no longer probing %s (process %u) for %s: it gets there over %" PRIu64
		" times a second, and is slowed each time (raise event_budget or --event-budget)",
		process ? process->comm : "", watch->pid, event->search.spec->text, events->budget);
	set_watched(event, watch->pid, false);
	watch->over_budget = true;
	events->detached++;
}

/* The module watches the child of a watched process. */
static void on_fork(struct user_events *events, struct user_event *event, const struct event *fork)
{
	struct watch *former = find(event, fork->pid);
	const struct watch *parent = find(event, fork->parent.pid);

	if (former)
		forget(event, former);
	if (!parent || parent->over_budget)
		return;
	if (fork->time > parent->watched_at)
		add(event, fork->pid, parent->needs_reprobe);
	choose(events, event, fork->pid, parent->target);
}

void user_events_apply(struct user_events *events, const struct event *news)
{
	if (news->type == EVENT_SAMPLE)
		return;
	for_each_active(event, events) {
		struct watch *watch = find(event, news->pid);

		if (news->type == EVENT_FORK && news->pid == news->tid)
			on_fork(events, event, news);
		else if (!watch || watch->over_budget)
			continue;
		else if (news->type == EVENT_MMAP)
			event->has_unexamined = watch->changed = true;
		else if (news->type == EVENT_UPROBE_HITS &&
			 (int)news->hits.trigger == event->search.files.trigger)
			count_hits(events, event, watch, news);
	}
}

/* Requests probes in the process's files. Returns whether all of them have been searched. */
static bool examine(struct user_events *events, struct user_event *event, struct watch *watch)
{
	const struct space *space = processes_sampled(events->processes, watch->pid)->space;
	bool known = true;

	/* A stuck process is not worth polling for. It is examined again in a second. */
	if (space_is_unread(space))
		return true;
	for (int pass = 0; pass < 1 + (known && watch->needs_reprobe); pass++) {
		for (size_t i = 0; space && i < space->mappings.len; i++) {
			const struct mapping *mapping = &space->mappings.at[i];
			struct probe_file file;

			if (mapping->binary->kind != BINARY_FILE)
				continue;
			file = probe_file_of(mapping, watch->pid);
			/* Nothing was promised of the time before the watch. */
			if (watch->needs_reprobe)
				file.mapped_at = 0;
			if (binaries_pending(mapping, watch->pid))
				known = false;
			else if (binaries_version(mapping)->tables)
				known &= probe_search_want(&event->search, &file, pass);
		}
	}
	watch->needs_reprobe &= !known;
	return known;
}

static void examine_all(struct user_events *events, struct user_event *event, bool every_one)
{
	struct watch *watch;

	event->has_unexamined = false;
	vec_for_each(file, &event->expected)
		event->has_unexamined |= !probe_search_want(&event->search, file, false);
	table_for_each(watch, &event->watches) {
		const struct process *process = processes_find(events->processes, watch->pid);

		if (!process)
			forget(event, watch);
		else if (!is_wanted(events, event, watch->target))
			choose(events, event, watch->pid, watch->target);
		else if (!watch->over_budget && !process->gone_at && (every_one || watch->changed))
			event->has_unexamined |= watch->changed = !examine(events, event, watch);
	}
}

void user_events_run(struct user_events *events)
{
	for_each_active(event, events) {
		bool every_one = now_ns() - event->examined_at > NS_PER_SEC;

		if (every_one) {
			event->examined_at = now_ns();
			event->had_sites |= probe_search_has_sites(&event->search);
			probe_search_sweep(&event->search);
		}
		if (every_one || event->has_unexamined)
			examine_all(events, event, every_one);
		event->search.files.paused =
			work_queue_count_hung(&events->processes->reader.queue);
		probed_files_run(&event->search.files, event->has_unexamined);
	}
}

bool user_events_busy(const struct user_events *events)
{
	for_each_active(event, events) {
		if (event->has_unexamined || probed_files_busy(&event->search.files))
			return true;
	}
	return false;
}

int user_events_check(const struct user_events *events, struct error *error)
{
	for_each_active(event, events) {
		const struct probe_search *search = &event->search;

		if (search->spec->kind != KIND_EXCEPTIONS && probe_search_problem(search) &&
		    (!probe_search_has_sites(search) || probed_files_problem(&search->files)))
			return fail(error, "%s", probe_search_problem(search));
	}
	return 0;
}

static void report(struct user_events *events, struct user_event *event, struct interval *interval)
{
	struct probe_search *search = &event->search;
	const struct watch *watch;

	event->had_sites |= probe_search_has_sites(search);
	if (probe_search_problem(search))
		interval_add_note(interval, "%s", probe_search_problem(search));
	else if (!event->had_sites && event->watches.count && *search->spec->place)
		interval_add_note(interval, "no process that is watched for %s has mapped %s",
				  search->spec->function, search->spec->place);
	else if (!event->had_sites && event->watches.count)
		interval_add_note(interval,
				  "no watched process has a runtime whose exceptions are seen");
	if (*search->files.late.text)
		interval_add_note(interval, "%s", search->files.late.text);
	*search->files.late.text = '\0';
	event->had_sites = false;
	table_for_each(watch, &event->watches) {
		const struct process *process = processes_find(events->processes, watch->pid);

		if (watch->over_budget)
			interval_add_note(
				interval,
				"%s (process %u) passed event_budget, and its later events are not counted",
				process ? process->comm : "", watch->pid);
	}
}

void user_events_report(struct user_events *events, struct interval *first)
{
	for_each_active(event, events) {
		struct interval *interval = interval_of(first, event->search.spec->type);

		if (interval)
			report(events, event, interval);
	}
}
