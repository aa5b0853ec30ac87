// SPDX-License-Identifier: Apache-2.0
/* pyroprof top: reads the options, chooses a feed, and runs the viewer. */
#include <errno.h>
#include <locale.h>

#include "cli/commands.h"
#include "cli/named_target.h"
#include "cli/settings.h"
#include "pprof/profile.h"
#include "pprof/value.h"
#include "store/access.h"
#include "top/viewer.h"

#define ROOTS_STATE_DIRECTORY "/var/lib/pyroprof"
#define BATCH_ROWS 10

struct top_command {
	struct config_source flags;
	enum profile_type type;
	const char *name, *unit, *cgroup, *sample_type;
	uint64_t pid;
	bool all, batch;
	struct filter filter;
	char *filter_text, *by_text; /* the viewer's keys point into the latter */
	struct viewer viewer;

	struct config *paths, *config; /* for following, and for sampling */
	struct source_config source;
	struct arena arena;
};

static int take_filter(const struct option_use *use, struct error *error)
{
	struct top_command *top = use->object;
	const char *name = use->row->name;
	char *earlier = top->filter_text;

	if ((!strcmp(name, "label")   ? filter_add_label
	     : !strcmp(name, "focus") ? filter_add_focus
				      : filter_add_ignore)(&top->filter, use->value, error))
		return -1;
	top->filter_text = xasprintf("%s --%s %s", earlier ?: "filtered by", name, use->value);
	free(earlier);
	return 0;
}

static int take_by(const struct option_use *use, struct error *error)
{
	static const char *const built_in[GROUP_LABELS] = {
		[GROUP_SERVICE] = PROFILE_LABEL_SERVICE,
		[GROUP_PROCESS] = PROFILE_LABEL_PID,
		[GROUP_THREAD] = PROFILE_LABEL_THREAD,
		[GROUP_CAUSE] = PROFILE_LABEL_CAUSE,
	};
	struct top_command *top = use->object;
	struct query *query = &top->viewer.query;

	if (top->by_text)
		return fail(error, "give --by once, with commas between its labels");
	top->by_text = xasprintf("%s", use->value);
	for (query->grouping = 0; query->grouping < GROUP_LABELS; query->grouping++) {
		if (!strcmp(use->value, built_in[query->grouping]))
			return 0;
	}
	query->labels = use->value;
	for (char *rest = top->by_text; rest;) {
		vec_push(&top->viewer.by, strsep(&rest, ","));
		if (!*top->viewer.by.at[top->viewer.by.len - 1])
			return fail(error, "--by takes names of labels, such as pod,pid, not '%s'",
				    use->value);
	}
	return 0;
}

static int take_no_idle(const struct option_use *use, struct error *error)
{
	(void)error;
	((struct top_command *)use->object)->viewer.query.with_idle = false;
	return 0;
}

static int take_window(const struct option_use *use, struct error *error)
{
	const struct range range = { NS_PER_SEC, RECENT_SECONDS * NS_PER_SEC };
	uint64_t ns;

	if (parse_duration(use->flag, use->value, range, &ns, error))
		return -1;
	if (ns % NS_PER_SEC)
		return fail(error, "%s takes whole seconds, not '%s'", use->flag, use->value);
	((struct top_command *)use->object)->viewer.query.window = ns / NS_PER_SEC;
	return 0;
}

static int take_event(const struct option_use *use, struct error *error)
{
	if (take_event_type(use, error))
		return -1;
	return event_spec_parse(use->value, &(struct error){ "" }) ? take_setting(use, error) : 0;
}

/* clang-format off */
#define OWNER struct top_command
static const struct option_row options[] = {
	{ "type", 't', "TYPE", "the profile type to begin with (default: cpu)",
	  SETS_TYPE(type), .suggest = suggest_sampled_types },
	{ "event", 'e', "EVENT", "sample this event, as record does; or show the daemon's event of "
	  "this name", .offset = offsetof(OWNER, type), .take = take_event, .key = "events",
	  .suggestions = EVENT_SUGGESTIONS },
	{ "sample-type", 0, "T", "the value to show, such as contentions or alloc_space",
	  SETS(sample_type, TEXT) },
	{ "label", 0, "K=V", "keep only the samples with this label; also K!=V, K~REGEX and "
	  "K!~REGEX; may be repeated", .take = take_filter },
	{ "focus", 0, "REGEX", "keep only the stacks that have such a function",
	  .take = take_filter },
	{ "ignore", 0, "REGEX", "leave out the stacks that have such a function",
	  .take = take_filter },
	{ "by", 0, "LABEL,...", "group by these labels (default: service_name)",
	  .take = take_by, .suggestions = "service_name comm pid thread_name cause container pod" },
	{ "leaf", 0, NULL, "name each stack's last function, not the application's nearest",
	  SETS(viewer.query.leaf, FLAG) },
	{ "with-idle", 0, NULL, "for wall, count idle threads too",
	  SETS(viewer.query.with_idle, FLAG) },
	{ "no-idle", 0, NULL, "for wall, leave idle threads out (default)", .take = take_no_idle },
	{ "window", 'w', "TIME", "the time that the figures cover, 1s to 60s (default: 2s)",
	  .take = take_window },
	{ "batch", 'b', NULL, "print plain tables after each window, as it does with no terminal",
	  SETS(batch, FLAG) },
	{ "count", 'n', "N", "print the tables of N windows, and exit; implies --batch",
	  SETS(viewer.count, COUNT) },
	{ "top", 0, "N", "rows in each table of --batch (default: 10)", SETS(viewer.rows, COUNT) },
	{ "duration", 'd', "TIME", "exit after this long", SETS(viewer.duration_ns, DURATION) },
	{ "pid", 'p', "PID", "sample this process and its children", SETS(pid, COUNT) },
	{ "name", 0, "NAME", "sample all running processes of this name", SETS(name, TEXT) },
	{ "unit", 0, "UNIT", "sample this systemd unit", SETS(unit, TEXT) },
	{ "cgroup", 0, "PATH", "sample this cgroup and those below it", SETS(cgroup, TEXT) },
	{ "all", 'a', NULL, "sample the whole host, even if a daemon runs", SETS(all, FLAG) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof top",
	.synopsis = "[OPTION...]",
	.about =
		"Shows the busiest services and their hottest functions, each second. It follows the\n"
		"daemon. It samples by itself, as record does, if there is none, or if it is given\n"
		"-p, --name, --unit, --cgroup, -a, or an option of sampling such as -F.\n",
	.epilogue =
		"Keys: arrows move; Enter goes down to functions and callers, and Esc back; t changes\n"
		"the type; Space pauses; ? lists every key; q quits.\n"
		"\n"
		"Example: pyroprof top --label service_name=billing\n",
	.tables = { options, state_options, sampling_options },
	.no_operands = "it takes options only; give a process with -p PID",
};

static size_t count_state_flags(const struct top_command *top)
{
	size_t count = 0;

	vec_for_each(flag, &top->flags.overrides)
		count += !strcmp(flag->key, "state_dir");
	return count;
}

static int count_targets(const struct top_command *top)
{
	return !!top->pid + !!top->name + !!top->unit + !!top->cgroup + top->all;
}

/* Returns the column to show, or -1. */
static int check_options(const struct top_command *top, struct error *error)
{
	struct profile *empty = profile_new_of(top->type, 1);
	int column = value_find_type(profile_message(empty), top->sample_type, error);

	profile_free(empty);
	if (count_targets(top) > 1)
		return fail(error, "give only one of -p, --name, --unit, --cgroup and -a");
	if ((top->name && !*top->name) || (top->unit && !*top->unit))
		return fail(error, "%s is empty", top->name ? "--name" : "--unit");
	return column;
}

/* @daemon_problem says why no daemon is followed, unless the user asked for that. */
static int sample(struct top_command *top, const char *daemon_problem)
{
	struct config_source flags = top->flags;
	int status = PROCEED;
	struct error error;

	flags.path = NULL;
	flags.scope = CONFIG_FLAGS_ONLY;
	top->config = settings_load(&flags, &status);
	if (!top->config)
		return status;
	top->source = config_sampling(top->config);
	top->source.cgroup_fd = -1;
	if (!target_select(&top->source, top->pid, top->cgroup) ||
	    (top->name && !target_select_name(&top->source, top->name)) ||
	    (top->unit && !target_select_unit(&top->source, top->unit, &top->arena)))
		return EXIT_FAILURE;
	top->viewer.feed = feed_sample(top->config, &top->source, top->type, &error);
	if (top->viewer.feed)
		return PROCEED;
	if (daemon_problem)
		log_error("%s", daemon_problem);
	log_error("cannot sample%s: %s", daemon_problem ? " without it either" : "", error.text);
	return EXIT_FAILURE;
}

/* Where the user has said which daemon to follow, nothing else will do. */
static int follow_or_sample(struct top_command *top)
{
	bool is_named = top->flags.path || count_state_flags(top);
	int status = PROCEED;
	const char *directory;
	struct error problem;

	top->paths = settings_load(&top->flags, &status);
	if (!top->paths)
		return status;
	directory = top->paths->state_directory;
	top->viewer.feed = feed_follow(directory, top->type);
	if (!top->viewer.feed && !is_named && strcmp(directory, ROOTS_STATE_DIRECTORY) != 0) {
		int cause = errno;

		top->viewer.feed = feed_follow(ROOTS_STATE_DIRECTORY, top->type);
		if (errno == EACCES)
			directory = ROOTS_STATE_DIRECTORY;
		else
			errno = cause;
	}
	if (top->viewer.feed)
		return PROCEED;
	fail(&problem, "cannot follow a daemon through %s: %s", directory,
	     errno == EACCES ? "permission denied (use sudo, or join the group " ACCESS_GROUP ")"
			     : "none is running there (start it, or give its --state-dir or -c)");
	return is_named ? exit_status(-1, &problem) : sample(top, problem.text);
}

static int run(struct top_command *top)
{
	bool by_itself = count_targets(top) || top->flags.overrides.len > count_state_flags(top);
	struct viewer *viewer = &top->viewer;
	struct error error;
	int column = check_options(top, &error), status;

	if (column < 0)
		return usage_error(&usage, "%s", error.text);
	setlocale(LC_CTYPE, "");
	viewer_block_signals();
	status = by_itself ? sample(top, NULL) : follow_or_sample(top);
	if (status != PROCEED)
		return status;
	viewer->filter = &top->filter;
	viewer->filter_text = top->filter_text;
	viewer_choose_column(viewer, column);
	if (top->batch || viewer->count || !terminal_is_usable())
		status = viewer_run_batch(viewer);
	else
		status = viewer_run_screen(viewer);
	viewer->feed->close(viewer->feed);
	viewer_free(viewer);
	return status;
}

int top_main(int argc, char **argv)
{
	struct top_command top = { .flags.scope = CONFIG_PATHS_ONLY,
				   .viewer.rows = BATCH_ROWS,
				   .viewer.query.window = WINDOW_DEFAULT,
				   .source.cgroup_fd = -1 };
	int status = options_parse(&usage, &top, argc, argv);

	if (status == PROCEED)
		status = run(&top);
	close_fd(&top.source.cgroup_fd);
	vec_free(&top.source.more_pids);
	arena_free(&top.arena);
	config_release(top.paths);
	config_release(top.config);
	filter_free(&top.filter);
	free(top.filter_text);
	free(top.by_text);
	vec_free(&top.viewer.by);
	vec_free(&top.flags.overrides);
	return status;
}
