// SPDX-License-Identifier: Apache-2.0
/* pyroprof report: merges pprof files and shows the sum, or its change, in any format. */
#include <errno.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/settings.h"
#include "pprof/pprof.h"
#include "report/difference.h"
#include "report/gate.h"
#include "report/side.h"
#include "report/timeline.h"
#include "report/top.h"

#define EXIT_REGRESSION 3
#define PERCENT_MAX 1e6

struct report_command {
	struct config_source source;
	const char *output;
	enum profile_type type; /* TYPE_COUNT until -t or the default sets it */
	bool has_type, timeline;
	struct view_options view;
	struct filter filter;
	struct label_keys keys;
	struct side main, base;
	struct time_buckets times;
	uint64_t normalize;
	struct gate gate; /* in use if view.gate points to it */
	struct arena arena;
};

static int take_label(const struct option_use *use, struct error *error)
{
	struct report_command *report = use->object;

	return filter_add_label(&report->filter, use->value, error);
}

static int take_focus(const struct option_use *use, struct error *error)
{
	struct report_command *report = use->object;

	return filter_add_focus(&report->filter, use->value, error);
}

static int take_ignore(const struct option_use *use, struct error *error)
{
	struct report_command *report = use->object;

	return filter_add_ignore(&report->filter, use->value, error);
}

static int take_by(const struct option_use *use, struct error *error)
{
	struct report_command *report = use->object;

	for (char *rest = arena_text(&report->arena, use->value); rest;) {
		const char *key = strsep(&rest, ",");

		if (!*key)
			return fail(
				error,
				"--by takes names of labels, such as service_name,pid, not '%s'",
				use->value);
		vec_push(&report->view.by, key);
	}
	return 0;
}

static int take_limit(const struct option_use *use, struct error *error)
{
	struct report_command *report = use->object;
	char *end;
	double percent = strtod(use->value, &end);

	if (end == use->value || end != use->value + strspn(use->value, DIGITS ".") ||
	    (*end && strcmp(end, "%") != 0) || percent > PERCENT_MAX)
		return fail(error, "--fail-above takes a percentage, such as 10%%, not '%s'",
			    use->value);
	report->gate.limit = percent / 100;
	report->view.gate = &report->gate;
	return 0;
}

/* clang-format off */
#define OWNER struct report_command
static const struct option_row options[] = {
	{ "output", 'o', "FILE", "write FILE instead: .html (flame graph), .folded (folded stacks), "
	  ".pb.gz or .pprof (pprof)", SETS(output, PATH) },
	{ "type", 't', "TYPE", "which of a daemon's profiles to read: cpu (default), block, mutex, "
	  "runqueue, wall, faults, heap, alloc, exceptions or goroutine",
	  SETS_TYPE(type), .suggest = suggest_all_types },
	{ "event", 'e', "EVENT", "read this event's profiles instead; give it as to record, or by "
	  "their name", .offset = offsetof(OWNER, type), .take = take_event_type },
	{ "since", 0, "WHEN", "only samples from then on: 10m (ago), 14:30, 14:30:07, yesterday, "
	  "2026-03-01 or 2026-03-01T14:30:00Z", SETS(main.range.since, MOMENT) },
	{ "until", 0, "WHEN", "only samples up to then", SETS(main.range.until, MOMENT) },
	{ "label", 0, "K=V", "keep only the samples with this label, or give K!=V, K~REGEX or "
	  "K!~REGEX; repeat it to allow more values of one key, or to require more keys",
	  .take = take_label },
	{ "no-idle", 0, NULL, "leave the threads that wait for work out of a wall profile",
	  .take = take_label, .implied = PROFILE_LABEL_IDLE "!=true" },
	{ "focus", 0, "REGEX", "keep only the stacks with a function that matches",
	  .take = take_focus },
	{ "ignore", 0, "REGEX", "leave out the stacks with a function that matches",
	  .take = take_ignore },
	{ "by", 0, "LABEL,...", "group by these labels, such as service_name,pid,thread_name",
	  .take = take_by, .suggestions = "service_name comm pid thread_name cause container pod" },
	{ "labels", 0, NULL, "list the labels, with each value's total", SETS(view.labels, FLAG) },
	{ "timeline", 0, NULL, "draw use over time, and name the largest spikes",
	  SETS(timeline, FLAG) },
	{ "lines", 0, NULL, "give each source line a row", SETS(view.lines, FLAG) },
	{ "leaf", 0, NULL, "name the last frame of each stack, and not the nearest one of the "
	  "application", SETS(view.leaf, FLAG) },
	{ "json", 0, NULL, "print the table as JSON", SETS(view.json, FLAG) },
	{ "base", 0, "FILE|DIR", "show the change from these profiles; may be repeated",
	  SETS(base.paths, TEXTS) },
	{ "base-since", 0, "WHEN", "the start of the base's time; with no --base, in the same files",
	  SETS(base.range.since, MOMENT) },
	{ "base-until", 0, "WHEN", "the end of the base's time", SETS(base.range.until, MOMENT) },
	{ "normalize", 0, "HOW", "how the base is scaled: none (as measured), time (as rates), total "
	  "(as shares), or auto (default), which is none for commands recorded to their end and "
	  "time for anything else", SETS(normalize, CHOICE), .choices = normalize_names },
	{ "fail-above", 0, "PERCENT", "exit with 3 if the total exceeds the base's by more than "
	  "this, and by more than the noise", .take = take_limit },
	{ "threads", 0, NULL, "show each thread under its process", SETS(view.threads, FLAG) },
	{ "sample-type", 0, "T", "the value to show, such as cpu or samples",
	  SETS(view.sample_type, TEXT) },
	{ "top", 0, "N", "rows in the table (default: 20)", SETS(view.top, COUNT) },
	{ "title", 0, "T", "the heading of the flame graph or the table", SETS(view.title, TEXT) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof report",
	.synopsis = "[OPTION...] [FILE|DIR...]",
	.about =
		"Merges pprof files, or folded stacks, and prints their top functions. A directory\n"
		"stands for the *.pb.gz files in it. With neither, it reads what the daemon has kept\n"
		"on this host.\n",
	.epilogue =
		"Example: pyroprof report --since 10m --label service_name=nginx -o nginx.html\n",
	.tables = { options, state_options },
};

static bool is_backwards(struct time_range range)
{
	return range.until && range.since >= range.until;
}

static bool has_base(const struct report_command *report)
{
	return report->base.paths.len || report->base.range.since || report->base.range.until;
}

/* Returns why the options do not go together, or NULL. */
static const char *find_conflict(const struct report_command *report)
{
	const struct view_options *view = &report->view;

	if (report->timeline && report->output)
		return "--timeline is for the terminal or --json, so leave out -o";
	if (report->timeline && (has_base(report) || view->gate || view->labels))
		return "--timeline has no base and no list of labels, so leave out those options";
	if (report->timeline && view->threads)
		return "--timeline shows threads with --by thread, so leave out --threads";
	if (report->output && (view->json || view->labels || view->lines || view->leaf))
		return "--json, --labels, --lines and --leaf are for tables, so leave out -o";
	if (view->by.len && output_is_pprof(report->output))
		return "a pprof file keeps every label, so leave out --by";
	if (!report->timeline && view->labels + view->lines + !!view->by.len > 1)
		return "--by, --labels and --lines are different tables, so give only one";
	if (view->gate && !has_base(report))
		return "--fail-above compares with a base, so give --base, --base-since or --base-until";
	if (view->gate && report->normalize == NORMALIZE_TOTAL &&
	    !filter_has_functions(&report->filter))
		return "--normalize total makes the totals equal, so --fail-above needs --focus or --ignore";
	return NULL;
}

static int parse(struct report_command *report, int argc, char **argv)
{
	int status = options_parse(&usage, report, argc, argv);
	struct error error;

	if (status != PROCEED)
		return status;
	report->has_type = report->type != TYPE_COUNT;
	report->type = report->has_type ? report->type : TYPE_CPU;
	vec_append(&report->main.paths, argv + optind, argc - optind);
	if (is_backwards(report->main.range) || is_backwards(report->base.range))
		return usage_error(&usage, "the start of the time must come before its end");
	if (report->normalize != NORMALIZE_AUTO && !has_base(report))
		return usage_error(
			&usage,
			"--normalize scales a base, so give --base, --base-since or --base-until");
	if (output_check_name(report->output, &error))
		return usage_error(&usage, "%s", error.text);
	if (find_conflict(report))
		return usage_error(&usage, "%s", find_conflict(report));
	return PROCEED;
}

/* -t chooses among a directory's files, but a file that is named is read whatever its type. */
static int check_type(const struct side *side, const Pprof__Profile *message,
		      enum profile_type wanted, struct error *error)
{
	const char *flag = wanted < TYPE_FIRST_EVENT ? "-t" : "-e";

	profile_type_of(message); /* which makes an event's type known */
	for_each_type(type) {
		if (profile_has_columns(message, type) && !profile_has_columns(message, wanted))
			return fail(error,
				    "%s is not a %s profile (leave out %s, or record with %s %s)",
				    side->paths.at[0], profile_types[wanted].name, flag, flag,
				    wanted < TYPE_FIRST_EVENT ? profile_types[wanted].name
							      : "EVENT");
	}
	return 0;
}

static bool has_samples(const struct side *side)
{
	return side->merge.profile && profile_message(side->merge.profile)->n_sample;
}

static void explain_filter(const struct report_command *report)
{
	const struct side *main = &report->main, *base = &report->base;

	if (!report->filter.labels.len && !filter_has_functions(&report->filter))
		return;
	if (has_samples(main) || has_samples(base)) {
		label_keys_warn(&report->keys, &report->filter);
		if (base->merge.filtered_out && !has_samples(base))
			log_info(
				"the filters leave nothing of the base, so all that is shown is new");
		if (main->merge.filtered_out && !has_samples(main))
			log_info("the filters leave samples only in the base");
	} else if (main->merge.filtered_out || base->merge.filtered_out) {
		label_keys_warn(&report->keys, &report->filter);
		side_explain_filter(&report->filter);
	}
}

static int sum_up(struct report_command *report, struct error *error)
{
	struct side *sides[] = { &report->main, &report->base };
	uint64_t now = clock_ns(CLOCK_REALTIME);
	size_t count = 1 + has_base(report);

	if (!has_base(report) && output_is_page(report->output))
		report->view.times = report->main.merge.times = &report->times;
	if (has_base(report) && !report->base.paths.len)
		vec_append(&report->base.paths, report->main.paths.at, report->main.paths.len);
	for (size_t i = 0; i < count; i++) {
		if (side_find_files(sides[i], report->type, error))
			return -1;
	}
	for (size_t i = 0; i < count; i++) {
		sides[i]->merge.filter = &report->filter;
		sides[i]->merge.keys = report->filter.labels.len ? &report->keys : NULL;
		sides[i]->merge.sample_type = report->view.sample_type;
		sides[i]->merge.with_lines = report->view.lines;
		sides[i]->merge.without_stacks =
			report->view.labels && !filter_has_functions(&report->filter);
		if (side_sum(sides[i], sides[!i], report->type, now, error) ||
		    (report->has_type &&
		     check_type(sides[i], profile_message(sides[i]->merge.profile), report->type,
				error)))
			return -1;
	}
	explain_filter(report);
	return 0;
}

/* Returns NULL on failure. The caller frees the result. */
static struct profile *compute(struct report_command *report, struct error *error)
{
	struct profile *profile = NULL;

	if (sum_up(report, error))
		return NULL;
	if (has_base(report)) {
		profile = profile_difference(&report->main.merge, &report->base.merge,
					     report->normalize, error);
		profile_free(report->main.merge.profile);
		profile_free(report->base.merge.profile);
	} else {
		profile = report->main.merge.profile;
	}
	report->main.merge.profile = report->base.merge.profile = NULL;
	return profile;
}

/* Logs the coverage notes, for formats other than the table, which has them in its heading. */
static void print_notes(struct profile *profile)
{
	const struct coverage_notes notes = coverage_notes(profile_message(profile));

	for (size_t i = 0; i < notes.count; i++)
		log_info("%s", notes.lines[i]);
}

/* Logs the warnings that the profiles hold as comments. A base's keep their "base: " prefix. */
static void repeat_warnings(struct profile *profile)
{
	const Pprof__Profile *message = profile_message(profile);

	for (size_t i = 0; i < message->n_comment; i++) {
		const char *comment = message->string_table[message->comment[i]];

		if (starts_with(comment, PROFILE_NOTE))
			log_warning("%s", comment + strlen(PROFILE_NOTE));
		else if (starts_with(comment, "base: " PROFILE_NOTE))
			log_warning("%s", comment);
	}
}

static bool has_key(const text_list *keys, const char *key)
{
	vec_for_each(known, keys) {
		if (!strcmp(*known, key))
			return true;
	}
	return false;
}

/* Takes the everyday words for our labels, unless the profile has labels of those names. */
static void resolve_keys(text_list *by, const Pprof__Profile *message, bool warns)
{
	text_list keys = { 0 };

	top_label_keys(message, &keys);
	vec_for_each(key, by) {
		*key = label_key_resolve(message, *key);
		if (warns && message->n_sample && !has_key(&keys, *key))
			log_warning("no sample has the label %s (list the labels with --labels)",
				    *key);
	}
	vec_free(&keys);
}

static int show(struct report_command *report, struct output *output, struct profile *profile,
		struct error *error)
{
	struct view_options *view = &report->view;

	/* Title a page after its input, since it may be opened far from where it was made. */
	if (!view->title && report->output && report->main.paths.len == 1)
		view->title = basename(report->main.paths.at[0]);
	if (view->by.len)
		resolve_keys(&view->by, profile_message(profile), true);
	if ((view->gate &&
	     gate_judge(&report->gate, profile_message(profile), view->sample_type, error)) ||
	    output_write(output, profile, view, error))
		return -1;
	repeat_warnings(profile);
	if (report->output)
		print_notes(profile);
	if (view->gate)
		gate_log(view->gate);
	return 0;
}

/* Summaries keep no keys. The newest file usually has them all, so the rest are seldom read. */
static void check_keys_in_files(struct report_command *report)
{
	const struct inputs *inputs = &report->main.inputs;
	bool any_sample = false;

	for (size_t i = inputs->files.len;
	     i-- && !label_keys_cover(&report->keys, &report->filter);) {
		struct arena arena = { 0 };
		struct error ignored;
		const Pprof__Profile *message =
			pprof_read_labels(inputs->files.at[i].path, &arena, &ignored);

		if (message) {
			label_keys_add(&report->keys, message);
			any_sample |= message->n_sample > 0;
		}
		arena_free(&arena);
	}
	if (any_sample)
		label_keys_warn(&report->keys, &report->filter);
}

/* The last file that can be read stands for the rest: their type, labels and warnings. */
static int show_timeline(struct report_command *report, struct error *error)
{
	const Pprof__Profile *last = NULL;
	struct side *side = &report->main;
	struct timeline timeline;
	int result;

	if (side_find_files(side, report->type, error))
		return -1;
	if (!side->inputs.files.len)
		return side_explain_empty(side, report->type, error);
	for (size_t i = side->inputs.files.len; i-- && !last;)
		last = pprof_read_labels(side->inputs.files.at[i].path, &report->arena, error);
	if (!last || (report->has_type && check_type(side, last, report->type, error)))
		return -1;
	resolve_keys(&report->view.by, last, false);
	result = timeline_read(&timeline, &side->inputs, &report->filter, &report->view, error);
	if (!result) {
		check_keys_in_files(report);
		if (!timeline.state->groups &&
		    (report->filter.labels.len || filter_has_functions(&report->filter)))
			side_explain_filter(&report->filter);
		timeline_add_warnings(&timeline, last);
		result = timeline_print(&timeline, error);
	}
	timeline_free(&timeline);
	return result;
}

static int run_sum(struct report_command *report)
{
	struct error error;
	struct output *output = output_open(report->output, &error);
	struct profile *profile = output ? compute(report, &error) : NULL;
	int result = !profile || show(report, output, profile, &error);

	output_close(output);
	profile_free(profile);
	if (!result && report->gate.verdict == VERDICT_FAILED)
		return EXIT_REGRESSION;
	return exit_status(result, &error);
}

static int run(struct report_command *report)
{
	struct error error;

	return report->timeline ? exit_status(show_timeline(report, &error), &error)
				: run_sum(report);
}

static int run_on_state(struct report_command *report)
{
	int status = PROCEED;
	struct config *config = settings_load(&report->source, &status);
	bool asked = report->source.path || report->source.overrides.len ||
		     report->main.range.since || report->main.range.until;

	if (config && access(config->state_directory, X_OK)) {
		status = asked ? EXIT_FAILURE : EXIT_USAGE;
		log_error(
			"cannot read the daemon's profiles in %s: %m (%sgive its --state-dir, or name at least one pprof file or directory)",
			config->state_directory, errno == EACCES ? "use sudo, " : "");
	} else if (config) {
		vec_push(&report->main.paths, config->state_directory);
		status = run(report);
	}
	config_release(config);
	return status;
}

int report_main(int argc, char **argv)
{
	struct report_command report = { .type = TYPE_COUNT,
					 .base.is_base = true,
					 .source.scope = CONFIG_PATHS_ONLY };
	int status = parse(&report, argc, argv);

	if (status == PROCEED)
		status = report.main.paths.len ? run(&report) : run_on_state(&report);
	filter_free(&report.filter);
	label_keys_free(&report.keys);
	vec_free(&report.view.by);
	arena_free(&report.arena);
	time_buckets_free(&report.times);
	side_free(&report.main);
	side_free(&report.base);
	vec_free(&report.source.overrides);
	return status;
}
