// SPDX-License-Identifier: Apache-2.0
/* The options of pyroprof record, and the checks that they fit together. */
#include "cli/record.h"

#include "cli/debuginfod_options.h"
#include "cli/host_events.h"
#include "pprof/value.h"

static int take_pid(const struct option_use *use, struct error *error)
{
	struct record *record = use->object;

	if (record->pid)
		return fail(
			error,
			"-p takes one process; for several, use their parent, --name or --cgroup");
	return parse_number(use->flag, use->value, (struct range){ 1, INT_MAX }, &record->pid,
			    error);
}

static int take_types(const struct option_use *use, struct error *error)
{
	struct record *record = use->object;

	record->types = 0;
	return types_read(use->flag, use->value, TYPES_BUILT_IN, &record->types, error);
}

static int take_heap_budget(const struct option_use *use, struct error *error)
{
	((struct record *)use->object)->has_budget = true;
	return take_setting(use, error);
}

static int take_event_budget(const struct option_use *use, struct error *error)
{
	((struct record *)use->object)->has_event_budget = true;
	return take_setting(use, error);
}

static int take_event(const struct option_use *use, struct error *error)
{
	if (strcmp(use->value, "list") != 0)
		return take_setting(use, error);
	((struct record *)use->object)->lists_events = true;
	return 0;
}

static int take_memory_limit(const struct option_use *use, struct error *error)
{
	return parse_size(use->flag, use->value, (struct range){ 8 * MIB, 64 * KIB * MIB },
			  &((struct record *)use->object)->memory_limit, error);
}

/* clang-format off */
#define OWNER struct record
static const struct option_row options[] = {
	{ "output", 'o', "FILE", ".html (flame graph), .folded, or .pb.gz (pprof); with none, a "
	  "table of top functions is printed. With several types, x.html gives x.cpu.html and so on", SETS(output_path, PATH) },
	{ "duration", 'd', "TIME", "such as 30s or 2m; a COMMAND that is still running is ended",
	  SETS(duration_ns, DURATION) },
	{ "pid", 'p', "PID", "profile this process",
	  .take = take_pid },
	{ "name", 0, "NAME", "profile all running processes of this name", SETS(name, TEXT) },
	{ "unit", 0, "UNIT", "profile this systemd unit, such as nginx or nginx.service",
	  SETS(unit, TEXT) },
	{ "cgroup", 0, "PATH", "profile this cgroup and those below it",
	  SETS(cgroup, TEXT) },
	{ "all", 'a', NULL, "profile the whole host", SETS(all, FLAG) },
	{ "type", 't', "TYPES", "any of cpu (default), wall, block, mutex, runqueue, faults, heap, alloc, goroutine and "
	  "exceptions, with commas between them", .take = take_types, .suggest = suggest_sampled_types },
	{ "event", 'e', "EVENT", "sample this event, " EVENT_HELP "; may be repeated; 'list' shows "
	  "those of this host", .take = take_event, .key = "events",
	  .suggestions = "list " EVENT_SUGGESTIONS },
	{ "no-idle", 0, NULL, "leave the threads that wait for work out of a wall profile",
	  SETS(without_idle, FLAG) },
	{ "sample-type", 0, "T", "the value to show, such as contentions or alloc_space",
	  SETS(view.sample_type, TEXT) },
	{ "heap-budget", 0, "N", "leave a process alone once it makes N calls a second to its "
	  "allocator (default: 20000; for a COMMAND, 0, which is never)",
	  .take = take_heap_budget, .key = "heap_budget" },
	{ "event-budget", 0, "N", "the same for a probe on a user function; a kernel event is paused at "
	  "ten times that on one CPU (default: 20000)",
	  .take = take_event_budget, .key = "event_budget" },
	{ "memory-limit", 0, "SIZE", "for the samples (default: 512M); past it, new stacks are cut "
	  "short, and totals stay true",
	  .take = take_memory_limit },
	{ "top", 0, "N", "rows in the table (default: 20)", SETS(view.top, COUNT) },
	{ "leaf", 0, NULL, "in the table, name the last frame of each stack, and not the nearest "
	  "one of the application", SETS(view.leaf, FLAG) },
	{ "threads", 0, NULL, "show each thread under its process", SETS(view.threads, FLAG) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof record",
	.synopsis = "[OPTION...] [-- COMMAND...]",
	.about =
		"Profiles COMMAND, processes, a unit or a cgroup, with all threads and children, or else\n"
		"the whole host. It ends with its processes, after --duration, or on Ctrl-C.\n"
		"With another target or -a, a COMMAND is only a timer: the recording ends when it does.\n",
	.epilogue =
		"An event may end in ,weight=FIELD (of a tracepoint) or ,weight=argN (from arg1), to add that up;\n"
		"in ,unit=bytes or ,unit=nanoseconds for that sum; and in ,name=NAME for its profile.\n"
		"FILE is a path in the target's root, or the name of a program or a library, such as libc.\n\n" DEBUGINFOD_HELP
		"\n"
		"Examples: pyroprof record -o make.html -- make -j8\n"
		"          pyroprof record -d 10s -e tracepoint:syscalls:sys_enter_write,weight=count,unit=bytes\n",
	.tables = { options, sampling_options },
	.operands_end_options = true,
};

static bool has_column(enum profile_type type, const char *name, struct error *error)
{
	struct profile *empty = profile_new_of(type, 1);
	int column = value_find_type(profile_message(empty), name, error);

	profile_free(empty);
	return column >= 0;
}

const char *record_sample_type(const struct record *record, enum profile_type type)
{
	struct error ignored;

	return has_column(type, record->view.sample_type, &ignored) ? record->view.sample_type
								    : NULL;
}

static int check_types(struct record *record)
{
	bool is_own = profiles_command(record), is_known = false;
	char names[TYPES_TEXT_SIZE];
	struct error error;

	record->types |= event_list_types(&record->config->events, ~0U);
	record->types = record->types ?: TYPE_BIT(TYPE_CPU);
	for_each_type(type) {
		if (record->types & TYPE_BIT(type))
			is_known |= has_column(type, record->view.sample_type, &error);
	}
	if (!is_known && has_several_types(record))
		return usage_error(&usage, "none of %s has the sample type '%s'",
				   types_list(record->types, names), record->view.sample_type);
	if (!is_known)
		return usage_error(&usage, "%s", error.text);
	if (record->types & TYPE_BIT(TYPE_HEAP) && !is_own && !named_targets(record))
		return usage_error(
			&usage,
			"-t heap slows what it watches, so give it a command, -p, --name, --unit or --cgroup");
	if (record->types & types_with_uprobes(&record->source) && !is_own &&
	    !named_targets(record))
		return usage_error(
			&usage,
			"%s slows what it probes, so give it a command, -p, --name, --unit or --cgroup",
			types_list(record->types & types_with_uprobes(&record->source), names));
	if (record->without_idle && !(record->types & TYPE_BIT(TYPE_WALL)))
		return usage_error(&usage, "--no-idle is for a wall profile, so give -t wall");
	record->source.types = record->types;
	if (record->has_budget || !is_own)
		record->targeting.heap_budget = record->config->targeting.heap_budget;
	if (record->has_event_budget || !is_own)
		record->targeting.event_budget = record->config->targeting.event_budget;
	/* A kernel event slows the whole host, whatever the target is. */
	record->targeting.kernel_budget = record->config->targeting.kernel_budget;
	return PROCEED;
}

int record_parse(struct record *record, int argc, char **argv)
{
	int status = options_parse(&usage, record, argc, argv);
	struct error error;

	if (status == PROCEED && record->lists_events) {
		host_events_print();
		return EXIT_SUCCESS;
	}
	if (status == PROCEED)
		record->config = settings_load(&record->flags, &status);
	if (status != PROCEED)
		return status;
	record->source = config_sampling(record->config);
	record->source.one_off = true;
	record->memory_limit = record->memory_limit ?: 512 * MIB;
	record->command = optind < argc ? argv + optind : NULL;
	if (optind >= argc && !strcmp(argv[argc - 1], "--"))
		return usage_error(&usage, "no command follows --");
	if (named_targets(record) + record->all > 1)
		return usage_error(&usage, "give only one of -p, --name, --unit, --cgroup and -a");
	if ((record->name && !*record->name) || (record->unit && !*record->unit))
		return usage_error(&usage, "%s is empty", record->name ? "--name" : "--unit");
	if (output_check_name(record->output_path, &error))
		return usage_error(&usage, "%s", error.text);
	return check_types(record);
}
