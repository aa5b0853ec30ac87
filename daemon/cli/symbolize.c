// SPDX-License-Identifier: Apache-2.0
/* pyroprof symbolize: names frames in stored profiles, from debug files that their host lacked. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/options.h"
#include "cli/commands.h"
#include "cli/debuginfod_options.h"
#include "helper/locate.h"
#include "pprof/pprof.h"
#include "report/debug_files.h"
#include "report/inputs.h"
#include "report/output.h"
#include "store/store.h"

#define MISSING_SHOWN 10

struct symbolize {
	text_list search_paths;
	const char *output;
	struct inputs inputs;
	struct debug_files files;
	struct debuginfod_settings servers;
	struct arena arena;
	size_t changed;
};

/* clang-format off */
#define OWNER struct symbolize
static const struct option_row options[] = {
	{ "debug-dir", 'd', "PATH", "a debug file, or a directory to search at any depth; "
	  "may be repeated (default: " SYSTEM_DEBUG_DIRECTORY ")", SETS(search_paths, PATHS) },
	{ "output", 'o', "PATH", "leave the files alone, and write to this directory; or to this "
	  "file, if it ends in .pb.gz and there is one input", SETS(output, PATH) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof symbolize",
	.synopsis = "[OPTION...] FILE|DIR...",
	.about =
		"Names the frames of stripped code in pprof files, from debug files or unstripped\n"
		"programs with the same build ids. The files are rewritten in place, each atomically.\n",
	.epilogue = DEBUGINFOD_HELP "\n"
				    "Example: pyroprof symbolize --debug-dir releases/ carried/\n",
	.tables = { options },
};

static int parse(struct symbolize *job, int argc, char **argv)
{
	int status = options_parse(&usage, job, argc, argv);

	if (status != PROCEED)
		return status;
	if (optind == argc)
		return usage_error(&usage, "name at least one pprof file or directory");
	debuginfod_read_environment(&job->servers, &job->arena);
	debug_files_use_servers(&job->files, &job->servers);
	if (!job->search_paths.len && !access(SYSTEM_DEBUG_DIRECTORY, F_OK))
		vec_push(&job->search_paths, SYSTEM_DEBUG_DIRECTORY);
	if (!job->search_paths.len && !job->servers.urls.len)
		return usage_error(&usage, "say where the debug files are with --debug-dir");
	return PROCEED;
}

static int prepare_output(struct symbolize *job, struct error *error)
{
	struct table names = { 0 };
	int result = 0;

	if (output_is_pprof(job->output))
		return job->inputs.files.len == 1
			       ? 0
			       : fail(error, "%s can hold only one profile (give -o a directory)",
				      job->output);
	vec_for_each(input, &job->inputs.files) {
		const char *name = basename(input->path);

		if (table_get(&names, name, strlen(name)))
			result = fail(error, "two inputs are called %s (symbolize each by itself)",
				      name);
		table_put(&names, name, strlen(name), input);
	}
	table_free(&names);
	return result ?: make_directories(job->output, ACCESSPERMS, error);
}

static int prepare(struct symbolize *job, char **paths, struct error *error)
{
	for (; *paths; paths++) {
		if (inputs_add(&job->inputs, *paths, error))
			return -1;
	}
	vec_for_each(path, &job->search_paths) {
		if (debug_files_add(&job->files, *path, error))
			return -1;
	}
	return job->output ? prepare_output(job, error) : 0;
}

static int write_result(const struct symbolize *job, const char *input,
			const Pprof__Profile *message, struct error *error)
{
	char *path = job->output && !output_is_pprof(job->output)
			     ? xasprintf("%s/%s", job->output, basename(input))
			     : xasprintf("%s", job->output ?: input);
	byte_vec bytes = { 0 };
	struct error cause;
	int result;

	pprof_encode(&bytes, message);
	result = atomic_file_write(path, bytes.at, bytes.len, &cause);
	if (result)
		fail(error, "cannot write %s: %s", path, cause.text);
	vec_free(&bytes);
	free(path);
	return result;
}

static int symbolize_file(struct symbolize *job, const char *path, struct error *error)
{
	struct arena arena = { 0 };
	const Pprof__Profile *message = pprof_read(path, &arena, error);
	struct profile *named = message ? debug_files_apply(&job->files, message) : NULL;
	int result = message ? 0 : -1;

	if (named || (message && job->output))
		result = write_result(job, path, named ? profile_message(named) : message, error);
	job->changed += named && !result;
	profile_free(named);
	arena_free(&arena);
	return result;
}

static void sum_up(const struct symbolize *job)
{
	const struct missing_file *missing;
	size_t shown = 0;

	table_for_each(missing, &job->files.missing) {
		if (shown++ < MISSING_SHOWN)
			log_warning("no debug file has build id %s, so frames in %s stay unnamed",
				    missing->build_id, missing->path);
	}
	if (shown > MISSING_SHOWN)
		log_warning("%zu more files have no debug file", shown - MISSING_SHOWN);
	log_info("named %zu frames; %zu of %zu profiles changed", job->files.named, job->changed,
		 job->inputs.files.len);
}

static int run(struct symbolize *job, char **paths)
{
	struct error error;
	int status = exit_status(prepare(job, paths, &error), &error);

	if (status)
		return status;
	vec_for_each(input, &job->inputs.files) {
		log_progress("%zu of %zu", (size_t)(input - job->inputs.files.at),
			     job->inputs.files.len);
		if (symbolize_file(job, input->path, &error) && !input_vanished(input))
			status = exit_status(-1, &error);
	}
	sum_up(job);
	return status;
}

int symbolize_main(int argc, char **argv)
{
	struct symbolize job = { 0 };
	int status = parse(&job, argc, argv);

	if (status == PROCEED)
		status = run(&job, argv + optind);
	debug_files_free(&job.files);
	inputs_free(&job.inputs);
	vec_free(&job.search_paths);
	vec_free(&job.servers.urls);
	arena_free(&job.arena);
	return status;
}
