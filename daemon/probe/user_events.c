// SPDX-License-Identifier: Apache-2.0
#include "probe/user_events.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "probe/watches.h"

struct user_event {
	struct probe_search search;
	struct watches watches;
	VEC(struct probe_file) expected; /* each owns its path */
	bool had_sites; /* some file has had places to probe since the last report */
	uint64_t swept_at;
};

#define for_each_active(event, events)                                           \
	for (struct user_event **at = (events)->all.at, *(event);                \
	     at < (events)->all.at + (events)->all.len && ((event) = *at); at++) \
		if ((event)->search.files.control)

static bool want_probes(struct watches *watches, const struct watch *watch,
			const struct mapping *mapping, bool reinsert)
{
	struct user_event *event = container_of(watches, struct user_event, watches);
	struct probe_file file;

	if (mapping->binary->kind != BINARY_FILE)
		return true;
	file = probe_file_of(mapping, watch->pid);
	/* Nothing was promised of the time before the watch. */
	if (watch->needs_reprobe)
		file.mapped_at = 0;
	return probe_search_want(&event->search, &file, reinsert);
}

static const struct watch_ops watch_ops = { .size = sizeof(struct watch),
					    .want_probes = want_probes };

static void stop(struct user_event *event)
{
	watches_clear(&event->watches);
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
	event->watches = (struct watches){ .ops = &watch_ops,
					   .type = spec->type,
					   .processes = events->processes,
					   .targets = events->targets,
					   .files = &event->search.files };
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

void user_events_choose(struct user_events *events, uint32_t pid, struct target *target)
{
	for_each_active(event, events)
		watches_choose(&event->watches, pid, target);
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
			if (event->search.spec->kind != KIND_ALLOC)
				expect_library(event, pid, *place ? place : "libstdc++");
		}
		event->watches.has_unexamined = true;
	}
}

static void count_hits(struct user_events *events, struct user_event *event, struct watch *watch,
		       const struct event *hits)
{
	const struct process *process = processes_find(events->processes, watch->pid);

	if (watches_charge(&event->watches, watch, hits->hits.count, hits->time, events->budget))
		return;
	log_warning(
		"no longer probing %s (process %u) for %s: it gets there over %" PRIu64
		" times a second, and is slowed each time (raise event_budget or --event-budget)",
		process ? process->comm : "", watch->pid, event->search.spec->text, events->budget);
	events->detached++;
}

void user_events_apply(struct user_events *events, const struct event *news)
{
	if (news->type == EVENT_SAMPLE)
		return;
	for_each_active(event, events) {
		struct watch *watch = watches_apply(&event->watches, news);

		if (watch && news->type == EVENT_UPROBE_HITS &&
		    (int)news->hits.trigger == event->search.files.trigger)
			count_hits(events, event, watch, news);
	}
}

void user_events_run(struct user_events *events)
{
	for_each_active(event, events) {
		bool is_due = now_ns() - event->swept_at > NS_PER_SEC, unknown = false;

		if (is_due) {
			event->swept_at = now_ns();
			event->had_sites |= probe_search_has_sites(&event->search);
			probe_search_sweep(&event->search);
		}
		if (is_due || event->watches.has_unexamined) {
			vec_for_each(file, &event->expected)
				unknown |= !probe_search_want(&event->search, file, false);
		}
		watches_run(&event->watches, unknown);
	}
}

bool user_events_busy(const struct user_events *events)
{
	for_each_active(event, events) {
		if (watches_busy(&event->watches))
			return true;
	}
	return false;
}

int user_events_check(const struct user_events *events, struct error *error)
{
	for_each_active(event, events) {
		const struct probe_search *search = &event->search;

		if (!(KIND_BIT(search->spec->kind) & KINDS_OF_RUNTIMES) &&
		    probe_search_problem(search) &&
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
	else if (!event->had_sites && event->watches.by_pid.count && *search->spec->place)
		interval_add_note(interval, "no process that is watched for %s has mapped %s",
				  search->spec->function, search->spec->place);
	else if (!event->had_sites && event->watches.by_pid.count &&
		 search->spec->kind == KIND_EXCEPTIONS)
		interval_add_note(interval,
				  "no watched process has a runtime whose exceptions are seen");
	if (search->spec->kind == KIND_EXCEPTIONS && probe_search_has_file(search, "libjvm.so"))
		interval_add_note(
			interval,
			"Java exceptions that get no stack trace are not counted, such as the preallocated ones that hot code throws (-XX:-OmitStackTraceInFastThrow gives those one)");
	if (*search->files.late.text)
		interval_add_note(interval, "%s", search->files.late.text);
	*search->files.late.text = '\0';
	event->had_sites = false;
	table_for_each(watch, &event->watches.by_pid) {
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
