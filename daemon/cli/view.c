// SPDX-License-Identifier: Apache-2.0
/* pyroprof view: serves a page over the daemon's history, directories or files. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/settings.h"
#include "viewer/server.h"

struct view_command {
	struct config_source source;
	struct viewer_options viewer;
};

/* clang-format off */
#define OWNER struct view_command
static const struct option_row options[] = {
	{ "listen", 0, "ADDR", "where to serve: PORT, HOST:PORT or [IPV6]:PORT (default: a free port "
	  "on 127.0.0.1)", SETS(viewer.address, TEXT) },
	{ "title", 0, "T", "the heading of the page", SETS(viewer.title, TEXT) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof view",
	.synopsis = "[OPTION...] [FILE|DIR...]",
	.about =
		"Serves a page with a timeline, a flame graph and a table of pprof files, until Ctrl-C.\n"
		"With no file or directory, it shows what the daemon has kept on this host. It prints\n"
		"the page's URL, which holds the token that lets a browser in.\n",
	.epilogue =
		"Example: pyroprof view --listen 4747, after: ssh -L 4747:127.0.0.1:4747 HOST\n",
	.tables = { options, state_options },
};

static int announce(const struct viewer *viewer, struct error *error)
{
	log_info("open this URL, and keep it private; Ctrl-C stops the server");
	if (puts(viewer_url(viewer)) < 0 || fflush(stdout))
		return fail(error, "cannot write the URL to standard output: %m");
	return 0;
}

static int serve(const struct viewer_options *wanted)
{
	struct viewer *viewer;
	struct error error;
	sigset_t endings;
	int ending;

	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	signal(SIGPIPE, SIG_IGN);
	viewer = viewer_open(wanted, &error);
	if (!viewer)
		return exit_status(-1, &error);
	/* Threads inherit this. Until now a signal ends the process, however slow the files. */
	pthread_sigmask(SIG_BLOCK, &endings, NULL);
	if (viewer_serve(viewer, &error) || announce(viewer, &error)) {
		viewer_close(viewer);
		return exit_status(-1, &error);
	}
	sigwait(&endings, &ending);
	/* A second signal need not wait for a request that hangs on its disk. */
	pthread_sigmask(SIG_UNBLOCK, &endings, NULL);
	viewer_close(viewer);
	return EXIT_SUCCESS;
}

static int serve_state(struct view_command *view)
{
	int status = PROCEED;
	struct config *config = settings_load(&view->source, &status);
	static char host[HOST_NAME_MAX + 1];

	if (config && access(config->state_directory, X_OK)) {
		log_error(
			"cannot read the daemon's profiles in %s: %m (%sgive its --state-dir, or name at least one pprof file or directory)",
			config->state_directory, errno == EACCES ? "use sudo, " : "");
		status = EXIT_FAILURE;
	} else if (config) {
		gethostname(host, sizeof(host) - 1);
		view->viewer.title = view->viewer.title ?: host;
		vec_push(&view->viewer.paths, config->state_directory);
		status = serve(&view->viewer);
	}
	config_release(config);
	return status;
}

int view_main(int argc, char **argv)
{
	struct view_command view = { .source.scope = CONFIG_PATHS_ONLY, .viewer.address = "0" };
	int status = options_parse(&usage, &view, argc, argv);
	struct error error;

	if (status == PROCEED && viewer_check(view.viewer.address, &error))
		status = exit_status(-1, &error);
	if (status == PROCEED && optind < argc) {
		vec_append(&view.viewer.paths, argv + optind, argc - optind);
		if (!view.viewer.title)
			view.viewer.title = argc - optind == 1 ? argv[optind] : "Profiles";
		status = serve(&view.viewer);
	} else if (status == PROCEED) {
		status = serve_state(&view);
	}
	vec_free(&view.viewer.paths);
	vec_free(&view.source.overrides);
	return status;
}
