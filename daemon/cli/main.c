// SPDX-License-Identifier: Apache-2.0
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"
#include "helper/helper.h"

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary; /* NULL for one that users do not run */
} commands[] = {
	{ "record", record_main, "profile a command, a process, a cgroup or the host" },
	{ "daemon", daemon_main, "profile the host for good, and ship the profiles" },
	{ "status", status_main, "show what the daemon is doing" },
	{ "doctor", doctor_main, "check this host, and say how to mend what is wrong" },
	{ "helper", helper_main, NULL },
	{ "report", report_main, "show pprof files as a table, a flame graph or folded stacks" },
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
	fputs("\nEach command takes --help. pyroprof --version prints the version.\n", out);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("pyroprof " PYROPROF_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].main(argc - 1, argv + 1);
	}
	log_error("unknown command '%s' (see: pyroprof --help)", argv[1]);
	return EXIT_USAGE;
}
