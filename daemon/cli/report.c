// SPDX-License-Identifier: Apache-2.0
/* pyroprof report: merges pprof files and shows the sum, or its change, in any format. */
#include <unistd.h>

#include "cli/commands.h"
#include "cli/settings.h"
#include "report/difference.h"
#include "report/output.h"
#include "report/side.h"

struct report_command {
	struct config_source source;
	const char *output;
	enum profile_type type; /* TYPE_COUNT until -t or the default sets it */
	bool has_type;
	struct view_options view;
	struct filter filter;
	struct side main, base;
	uint64_t normalize;
};

static int add_filter(const struct option_use *use, struct error *error)
{
	return filter_add_label(&((struct report_command *)use->object)->filter, use->value, error);
}

/* clang-format off */
#define OWNER struct report_command
static const struct option_row options[] = {
	{ "output", 'o', "FILE", "write FILE instead: .html (flame graph), .folded (folded stacks), "
	  ".pb.gz or .pprof (pprof)", SETS(output, PATH) },
	{ "type", 't', "TYPE", "which of a daemon's profiles to read: cpu (default), block, mutex, "
	  "runqueue, faults, heap or goroutine",
	  SETS_TYPE(type), .suggest = suggest_all_types },
	{ "since", 0, "WHEN", "only profiles from then on: 10m (ago), 14:30, yesterday, 2026-03-01 "
	  "or 2026-03-01T14:30:00Z", SETS(main.range.since, MOMENT) },
	{ "until", 0, "WHEN", "only profiles up to then", SETS(main.range.until, MOMENT) },
	{ "label", 0, "K=V", "keep only the samples with this label; repeat it to allow more values "
	  "of one key, or to require more keys", .take = add_filter },
	{ "base", 0, "FILE|DIR", "show the change from these profiles; may be repeated",
	  SETS(base.paths, TEXTS) },
	{ "base-since", 0, "WHEN", "the start of the base's time; with no --base, in the same files",
	  SETS(base.range.since, MOMENT) },
	{ "base-until", 0, "WHEN", "the end of the base's time", SETS(base.range.until, MOMENT) },
	{ "normalize", 0, "HOW", "how the base is scaled: none (as measured), time (as rates), total "
	  "(as shares), or auto (default), which is none for commands recorded to their end and "
	  "time for anything else", SETS(normalize, CHOICE), .choices = normalize_names },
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
	return PROCEED;
}

/* -t chooses among a directory's files, but a file that is named is read whatever its type. */
static int check_type(const struct side *side, enum profile_type wanted, struct error *error)
{
	const Pprof__Profile *message = profile_message(side->merge.profile);

	for_each_type(type) {
		if (profile_has_columns(message, type) && !profile_has_columns(message, wanted))
			return fail(error,
				    "%s is not a %s profile (leave out -t, or record with -t %s)",
				    side->paths.at[0], profile_types[wanted].name,
				    profile_types[wanted].name);
	}
	return 0;
}

static int sum_up(struct report_command *report, struct error *error)
{
	struct side *sides[] = { &report->main, &report->base };
	uint64_t now = clock_ns(CLOCK_REALTIME);
	size_t count = 1 + has_base(report);

	if (has_base(report) && !report->base.paths.len)
		vec_append(&report->base.paths, report->main.paths.at, report->main.paths.len);
	for (size_t i = 0; i < count; i++) {
		if (side_find_files(sides[i], report->type, error))
			return -1;
	}
	for (size_t i = 0; i < count; i++) {
		sides[i]->merge.filter = &report->filter;
		sides[i]->merge.sample_type = report->view.sample_type;
		if (side_sum(sides[i], sides[!i], report->type, now, error) ||
		    (report->has_type && check_type(sides[i], report->type, error)))
			return -1;
	}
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

static int run(struct report_command *report)
{
	struct error error;
	struct output *output = output_open(report->output, &error);
	struct profile *profile = output ? compute(report, &error) : NULL;
	int result;

	/* Title a page after its input, since it may be opened far from where it was made. */
	if (!report->view.title && report->output && report->main.paths.len == 1)
		report->view.title = basename(report->main.paths.at[0]);
	result = !profile || output_write(output, profile, &report->view, &error);
	if (!result)
		repeat_warnings(profile);
	if (!result && report->output)
		print_notes(profile);
	output_close(output);
	profile_free(profile);
	return exit_status(result, &error);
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
			"cannot read the daemon's profiles in %s: %m (use sudo, give its --state-dir, or name at least one pprof file or directory)",
			config->state_directory);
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
	side_free(&report.main);
	side_free(&report.base);
	vec_free(&report.source.overrides);
	return status;
}
