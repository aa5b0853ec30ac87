// SPDX-License-Identifier: Apache-2.0
/* pyroprof-sidecar: watches pods or scrapes profiles for the daemon, with no privileges. */
#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/options.h"
#include "model/meta_labels.h"
#include "pods.h"
#include "scrape.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"

static const struct backoff backoff = { NS_PER_SEC, 16 * NS_PER_SEC };

struct sidecar {
	struct api api;
	const char *node, *directory;
	bool version;
};

/* clang-format off */
#define OWNER struct sidecar
static const struct option_row options[] = {
	{ "node", 0, "NAME", "this node", SETS(node, TEXT) },
	{ "pods-dir", 0, "DIR", "where to keep them", SETS(directory, TEXT) },
	{ "server", 0, "URL", "the API server (default: that of the pod's environment)",
	  SETS(api.server, TEXT) },
	{ "token-file", 0, "FILE", "(default: " ACCOUNT "/token)", SETS(api.token_file, TEXT) },
	{ "ca-file", 0, "FILE", "(default: " ACCOUNT "/ca.crt)", SETS(api.ca_file, TEXT) },
	{ "version", 0, NULL, "print the version", SETS(version, FLAG) },
	{ 0 },
};
/* clang-format on */

static const struct usage usage = {
	.command = "pyroprof-sidecar",
	.synopsis = "--node NAME --pods-dir DIR [OPTION...]",
	.about =
		"Watches a Kubernetes node's pods, and keeps their labels, annotations, phases and\n"
		"owners in a directory, which the daemon reads as kubernetes.pods_dir.\n"
		"The daemon also starts it by itself, to scrape Go services.\n",
	.tables = { options },
	.no_operands = "it takes options only",
};

static int parse(struct sidecar *sidecar, int argc, char **argv)
{
	int status = options_parse(&usage, sidecar, argc, argv);
	const char *node = sidecar->node;

	if (status != PROCEED)
		return status;
	if (sidecar->version)
		return puts("pyroprof-sidecar " PYROPROF_VERSION) < 0;
	if (!node || !*node || strpbrk(node, ",=\\") || !sidecar->directory)
		return usage_error(
			&usage, "give a node's name with --node, and a directory with --pods-dir");
	if (!sidecar->api.server)
		return usage_error(&usage,
				   "this is not a pod, so give the API server's URL with --server");
	return PROCEED;
}

static const char *server_of_pod(void)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	const char *port = getenv("KUBERNETES_SERVICE_PORT");

	return host && port ? xasprintf("https://%s", meta_label_address(host, port)) : NULL;
}

/* Sleeps for between a half and the whole of @ns. */
static void pause_about(uint64_t ns)
{
	usleep((ns - backoff_jitter(ns / 2)) / 1000);
}

static void follow(struct pods *pods)
{
	const struct api *api = pods->owners.api;
	uint64_t pause_ns = 0;
	bool listed = false;
	struct error error;

	for (;;) {
		uint64_t began_at = now_ns();
		int result = listed ? 0 : pods_list(pods, &error);

		if (!result) {
			if (!listed)
				log_info("listed the node's pods, and is watching them");
			while (!(result = pods_watch(pods, &error)))
				pause_about(backoff.first_ns);
			/* After a 429, watch again: nothing was missed, and a list costs more. */
			listed = result == 429;
		}
		if (now_ns() - began_at > 2 * backoff.longest_ns)
			pause_ns = 0;
		log_warning("cannot follow the pods at %s: %s; what is known stays", api->server,
			    error.text);
		sleep(api->retry_after);
		pause_ns = backoff_next(backoff, pause_ns);
		pause_about(pause_ns);
	}
}

/* A container's first process ignores any signal that has no handler. */
static void leave(int number)
{
	(void)number;
	_exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	struct sidecar sidecar = { .api = { server_of_pod(), ACCOUNT "/token", ACCOUNT "/ca.crt",
					    0 } };
	struct pods pods = { .owners = { .api = &sidecar.api, .by_uid = json_object() },
			     .incomplete = json_object() };
	int status;

	if (argc == 2 && !strcmp(argv[1], SCRAPE_COMMAND))
		return scrape_main();
	status = parse(&sidecar, argc, argv);
	if (status != PROCEED)
		return status;
	pods.directory = sidecar.directory;
	if (access(pods.directory, W_OK)) {
		log_error("cannot write to %s: %m (give --pods-dir a directory of this user's)",
			  pods.directory);
		return EXIT_FAILURE;
	}
	signal(SIGTERM, leave);
	signal(SIGINT, leave);
	signal(SIGPIPE, SIG_IGN);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	pods.selector = curl_easy_escape(NULL, xasprintf("spec.nodeName=%s", sidecar.node), 0);
	follow(&pods);
	return EXIT_FAILURE;
}
