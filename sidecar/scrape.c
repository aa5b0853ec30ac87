// SPDX-License-Identifier: Apache-2.0
#include "scrape.h"

#include <curl/curl.h>
#include <signal.h>
#include <unistd.h>

#include "sandbox/jobs/scrape.h"
#include "sandbox/sandbox.h"

#define MEMORY_MAX (512 * MIB)

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
	byte_vec *body = context;

	(void)one;
	vec_append(body, bytes, size);
	return body->len > SCRAPE_SIZE_MAX ? 0 : size;
}

/* Go marks its own errors with this header, and says why in one line of text. */
static size_t on_header(char *bytes, size_t one, size_t size, void *from_go)
{
	static const char name[] = "X-Go-Pprof:";

	(void)one;
	*(bool *)from_go |= size >= strlen(name) && !strncasecmp(bytes, name, strlen(name));
	return size;
}

/* Follows no redirect. The process serves one request and exits, so nothing is freed. */
static int fetch(const struct scrape_request *request, byte_vec *body, struct error *error)
{
	CURL *curl = curl_easy_init();
	bool from_go = false;
	long status = 0;
	CURLcode code;

	curl_easy_setopt(curl, CURLOPT_URL,
			 request->seconds
				 ? xasprintf("%s?seconds=%u", request->url, request->seconds)
				 : request->url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "pyroprof-sidecar/" PYROPROF_VERSION);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)SCRAPE_SIZE_MAX);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &from_go);
	code = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	if (code == CURLE_WRITE_ERROR || code == CURLE_FILESIZE_EXCEEDED)
		return fail(error, SCRAPE_TOO_LARGE, SCRAPE_SIZE_MAX / MIB);
	if (code)
		return fail(error, "%s (check the service and its address)",
			    curl_easy_strerror(code));
	if (status != 200 && from_go) {
		vec_push(body, '\0');
		return fail(error, "HTTP %ld: %.*s", status,
			    (int)MIN(strcspn((char *)body->at, "\n"), 200), (char *)body->at);
	}
	if (status != 200)
		return fail(error, "HTTP %ld%s", status,
			    status == 404 ? " (check that it serves net/http/pprof, or godeltaprof)"
					  : "");
	return 0;
}

/* The sandbox keeps neither the connection nor the daemon's socket, which carries other URLs. */
static void run_request(const struct scrape_request *request, int file)
{
	struct scrape_reply reply = { request->serial, request->totals_size, 0, { "" } };
	struct scrape_job job = { .request = request, .file = file };
	const struct sandbox sandbox = {
		.function = job_convert_scrape,
		.state = &job,
		.result_size = sizeof(job.sizes),
		.fds = &file,
		.fd_count = 1,
		.memory = MEMORY_MAX,
		.if_corrupt = "check the path",
		.if_too_large = "leave this type out",
	};

	alarm(request->timeout_ms / 1000 + SCRAPE_SLACK_SECONDS);
	/* A killed sandbox may have written half of the totals, so their size is then zero. */
	if (!fetch(request, &job.body, &reply.problem) &&
	    sandbox_run(&sandbox, &reply.problem) != -EAGAIN) {
		reply.totals_size = job.sizes.totals;
		reply.result_size = job.sizes.result;
	}
	/* The daemon reads replies once an interval, so sending may wait. */
	alarm(0);
	message_send(STDIN_FILENO, &reply, sizeof(reply), -1);
	_exit(EXIT_SUCCESS);
}

int scrape_main(void)
{
	struct scrape_request request;
	sigset_t none;
	int file;

	if (privileges_drop()) {
		log_error("cannot drop the privileges of " SCRAPE_PROGRAM ": %m");
		return EXIT_FAILURE;
	}
	privileges_limit(RLIMIT_DATA, MEMORY_MAX);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	while (message_receive(STDIN_FILENO, &request, sizeof(request), &file)) {
		if (!fork())
			run_request(&request, file);
		close_fd(&file);
	}
	return EXIT_SUCCESS;
}
