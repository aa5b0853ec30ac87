// SPDX-License-Identifier: Apache-2.0
/* The options of pyroprof record, and the checks that they fit together. */
#include "cli/record.h"

#include "cli/debuginfod_options.h"
#include "pprof/value.h"

static int take_pid(const struct option_use *use, struct error *error)
{
	struct record *record = use->object;

	if (record->pid)
		return fail(error,
			    "-p takes one process; for several, use their parent or --cgroup");
	return parse_number(use->flag, use->value, (struct range){ 1, INT_MAX }, &record->pid,
			    error);
}

static int take_heap_budget(const struct option_use *use, struct error *error)
{
	((struct record *)use->object)->has_budget = true;
	return take_setting(use, error);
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
	  "table of top functions is printed", SETS(output_path, PATH) },
	{ "duration", 'd', "TIME", "such as 30s or 2m; a COMMAND that is still running is ended",
	  SETS(duration_ns, DURATION) },
	{ "pid", 'p', "PID", "profile this process",
	  .take = take_pid },
	{ "cgroup", 0, "PATH", "profile this cgroup and those below it",
	  SETS(cgroup, TEXT) },
	{ "all", 'a', NULL, "profile the whole host", SETS(all, FLAG) },
	{ "type", 't', "TYPE", "cpu (default), block, mutex, runqueue, faults or heap",
	  SETS_TYPE(type), .suggest = suggest_sampled_types },
	{ "sample-type", 0, "T", "the value to show, such as contentions or alloc_space",
	  SETS(view.sample_type, TEXT) },
	{ "heap-budget", 0, "N", "leave a process alone once it makes N calls a second to its "
	  "allocator (default: 20000; for a COMMAND, 0, which is never)",
	  .take = take_heap_budget, .key = "heap_budget" },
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
		"Profiles COMMAND, a process or a cgroup, with all its threads and children, or else\n"
		"the whole host. It ends with its process, after --duration, or on Ctrl-C.\n"
		"With -p, --cgroup or -a, a COMMAND is only a timer: the recording ends when it does.\n",
	.epilogue = DEBUGINFOD_HELP "\n"
				    "Example: pyroprof record -o make.html -- make -j8\n",
	.tables = { options, sampling_options },
	.operands_end_options = true,
};

static int check_type(struct record *record)
{
	struct profile *empty = profile_new_of(record->type, 1);
	bool is_own = profiles_command(record);
	struct error error;
	int column = value_find_type(profile_message(empty), record->view.sample_type, &error);

	profile_free(empty);
	if (column < 0)
		return usage_error(&usage, "%s", error.text);
	if (record->type == TYPE_HEAP && !is_own && !record->pid && !record->cgroup)
		return usage_error(
			&usage,
			"-t heap slows what it watches, so give it a command, -p or --cgroup");
	record->source.types = TYPE_BIT(record->type);
	if (record->has_budget || !is_own)
		record->targeting.heap_budget = record->config->targeting.heap_budget;
	return PROCEED;
}

int record_parse(struct record *record, int argc, char **argv)
{
	int status = options_parse(&usage, record, argc, argv);
	struct error error;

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
	if (!!record->pid + !!record->cgroup + record->all > 1)
		return usage_error(&usage, "give only one of -p, --cgroup and -a");
	if (output_check_name(record->output_path, &error))
		return usage_error(&usage, "%s", error.text);
	return check_type(record);
}
