// SPDX-License-Identifier: Apache-2.0
/* pyroprof report: merges pprof files and shows the sum in any format. */
#include <dirent.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/vec.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "profile/merge.h"
#include "profile/output.h"

static const char help[] =
	"Usage: pyroprof report [OPTION...] FILE|DIR...\n"
	"\n"
	"Merges pprof files and prints their top functions. A directory stands for the\n"
	"*.pb.gz files in it.\n"
	"\n"
	"  -o, --output FILE    write FILE instead: .html (flame graph), .folded (folded\n"
	"                       stacks), .pb.gz or .pprof (pprof)\n"
	"      --label K=V      keep only the samples with this label; repeat it to allow\n"
	"                       more values of one key, or to require more keys\n"
	"      --threads        show each thread under its process\n"
	"      --sample-type T  the value to show, such as cpu or samples\n"
	"      --top N          rows in the table (default: 20)\n"
	"      --title T        the heading of the flame graph or the table\n"
	"  -h, --help           print this help\n"
	"\n"
	"Example: pyroprof report --label comm=nginx -o nginx.html profiles/\n";

struct report {
	const char *output;
	struct view_options view;
	VEC(struct label_filter) filters;
	char **inputs;
	int input_count;
};

enum {
	OPTION_LABEL = UCHAR_MAX + 1,
	OPTION_THREADS,
	OPTION_TYPE,
	OPTION_TOP,
	OPTION_TITLE
};

static int add_filter(struct report *report, const char *text)
{
	const char *equals = strchr(text, '=');
	int length = equals ? (int)(equals - text) : 0;

	if (!length)
		return usage_error("report", "--label takes KEY=VALUE, not '%s'", text);
	vec_push(&report->filters,
		 (struct label_filter){ xasprintf("%.*s", length, text), equals + 1 });
	return PROCEED;
}

static int take_option(struct report *report, int option, char **argv)
{
	uint64_t rows;

	switch (option) {
	case 'o':
		report->output = optarg;
		return PROCEED;
	case OPTION_LABEL:
		return add_filter(report, optarg);
	case OPTION_THREADS:
		report->view.threads = true;
		return PROCEED;
	case OPTION_TYPE:
		report->view.sample_type = optarg;
		return PROCEED;
	case OPTION_TOP:
		if (!parse_number("--top", optarg, 1, INT_MAX, &rows))
			return EXIT_USAGE;
		report->view.top = (unsigned int)rows;
		return PROCEED;
	case OPTION_TITLE:
		report->view.title = optarg;
		return PROCEED;
	case 'h':
		fputs(help, stdout);
		return EXIT_SUCCESS;
	default:
		return usage_bad_option("report", option, argv);
	}
}

static int parse(struct report *report, int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "label", required_argument, NULL, OPTION_LABEL },
		{ "threads", no_argument, NULL, OPTION_THREADS },
		{ "sample-type", required_argument, NULL, OPTION_TYPE },
		{ "top", required_argument, NULL, OPTION_TOP },
		{ "title", required_argument, NULL, OPTION_TITLE },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct error error;
	int option;

	while ((option = getopt_long(argc, argv, ":o:h", options, NULL)) != -1) {
		int status = take_option(report, option, argv);

		if (status != PROCEED)
			return status;
	}
	report->inputs = argv + optind;
	report->input_count = argc - optind;
	if (!report->input_count)
		return usage_error("report", "name at least one pprof file or directory");
	if (output_check_name(report->output, &error))
		return usage_error("report", "%s", error.text);
	return PROCEED;
}

static int is_profile(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && ends_with(entry->d_name, ".pb.gz");
}

static int merge_directory(struct merge *merge, const char *directory, struct error *error)
{
	struct dirent **entries;
	int count = scandir(directory, &entries, is_profile, alphasort), result = 0;

	if (count < 0)
		return fail(error, "cannot list %s: %s (check its permissions)", directory,
			    strerror(errno));
	if (!count)
		result = fail(error, "%s has no *.pb.gz files (name the files instead)", directory);
	for (int i = 0; i < count; i++) {
		char *path = xasprintf("%s%s%s", directory, ends_with(directory, "/") ? "" : "/",
				       entries[i]->d_name);

		if (!result)
			result = merge_file(merge, path, error);
		free(path);
		free(entries[i]);
	}
	free(entries);
	return result;
}

static int merge_inputs(struct merge *merge, const struct report *report, struct error *error)
{
	const Pprof__Profile *sum;

	for (int i = 0; i < report->input_count; i++) {
		const char *path = report->inputs[i];
		struct stat file;
		bool directory = !stat(path, &file) && S_ISDIR(file.st_mode);

		if (directory ? merge_directory(merge, path, error)
			      : merge_file(merge, path, error))
			return -1;
	}
	sum = profile_message(merge->profile);
	if (merge->filtered_out && !sum->n_sample)
		log_warning(
			"no sample has those labels (list them with: go tool pprof -tags FILE)");
	if (merge->periods_differ)
		log_info("the files' periods differ; the result has the shortest, %" PRId64 " %s",
			 sum->period, sum->string_table[sum->period_type->unit]);
	return 0;
}

/* Names a page after its input, since it may be opened far from where it was made. */
static int show(struct output *output, struct profile *profile, const struct report *report,
		struct error *error)
{
	struct view_options view = report->view;

	if (!view.title && report->output && report->input_count == 1)
		view.title = basename(report->inputs[0]);
	return output_write(output, profile, &view, error);
}

static int run(const struct report *report)
{
	struct merge merge = {
		.profile = profile_new(),
		.filters = report->filters.at,
		.filter_count = report->filters.len,
	};
	struct error error;
	struct output *output = output_open(report->output, &error);
	bool failed = !output || merge_inputs(&merge, report, &error) ||
		      show(output, merge.profile, report, &error);

	if (failed)
		log_error("%s", error.text);
	output_close(output);
	profile_free(merge.profile);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int report_main(int argc, char **argv)
{
	struct report report = { 0 };
	int status = parse(&report, argc, argv);

	if (status == PROCEED)
		status = run(&report);
	vec_for_each(filter, &report.filters)
		free((char *)filter->key);
	vec_free(&report.filters);
	return status;
}
