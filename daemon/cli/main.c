// SPDX-License-Identifier: Apache-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/options.h"
#include "cli/commands.h"
#include "helper/helper.h"

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary; /* NULL for an internal command, which the help omits */
} commands[] = {
	{ "record", record_main, "profile a command, a process, a cgroup or the host" },
	{ "daemon", daemon_main, "profile the host continuously, and ship the profiles" },
	{ "top", top_main, "watch the busiest services and their hottest functions, live" },
	{ "status", status_main, "show what the daemon is doing" },
	{ "doctor", doctor_main, "check this host, and say how to fix each problem" },
	{ "helper", helper_main, NULL },
	{ "fetcher", fetcher_main, NULL },
	{ "report", report_main, "show profiles as a table, a flame graph or folded stacks" },
	{ "view", view_main, "explore profiles over time in a browser" },
	{ "upload", upload_main, "send pprof files to a server" },
	{ "symbolize", symbolize_main, "name the frames in pprof files from debug files" },
};

static void print_help(FILE *out)
{
	fputs("Usage: pyroprof COMMAND [OPTION...]\n\nCommands:\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (commands[i].summary)
			fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
	}
	fputs("\npyroprof help COMMAND lists a command's options, and pyroprof version prints the\n"
	      "version. So do --help and --version.\n",
	      out);
}

static int run_command(int argc, char **argv, bool only_listed)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[0], commands[i].name) && (commands[i].summary || !only_listed))
			return commands[i].main(argc, argv);
	}
	log_error("unknown command '%s' (see: pyroprof --help)", argv[0]);
	return EXIT_USAGE;
}

static bool is_help(const char *word)
{
	return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

static bool is_version(const char *word)
{
	return !strcmp(word, "version") || !strcmp(word, "--version");
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (is_version(argv[1])) {
		puts("pyroprof " PYROPROF_VERSION);
		return EXIT_SUCCESS;
	}
	if (!is_help(argv[1]))
		return run_command(argc - 1, argv + 1, false);
	if (argc > 2 && !is_help(argv[2]) && !is_version(argv[2]))
		return run_command(2, (char *[]){ argv[2], "--help", NULL }, true);
	print_help(stdout);
	return EXIT_SUCCESS;
}
