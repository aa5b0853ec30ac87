// SPDX-License-Identifier: Apache-2.0
#include "helper/download.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/sandbox.h"
#include "sink/libcurl.h"

#define STEP (100 * KIB) /* this much must arrive in each timeout, as in libdebuginfod */
#define MEMORY_MAX (256 * MIB)
#define REDIRECTS_MAX 5L

/* What the child writes for its parent, in shared memory. */
struct curl_result {
	bool ended;
	CURLcode code;
	long status;
};

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
	(void)one;
	return write(*(int *)context, bytes, size) == (ssize_t)size ? size : 0;
}

static void run_child(const char *url, int pipe_fd, uint64_t size_max, struct curl_result *report)
{
	const int kept[] = { pipe_fd, STDOUT_FILENO, STDERR_FILENO };
	CURL *curl;

	libcurl_load();
	if (chdir("/") || sandbox_keep_only(kept, ARRAY_SIZE(kept)) || privileges_drop())
		_exit(EXIT_FAILURE);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	privileges_limit(RLIMIT_DATA, MEMORY_MAX);
	privileges_limit(RLIMIT_FSIZE, 0);
	curl = curl_easy_init();
#if LIBCURL_VERSION_NUM >= 0x075500
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "pyroprof/" PYROPROF_VERSION);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, REDIRECTS_MAX);
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	curl_easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)size_max);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &pipe_fd);
	report->code = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &report->status);
	report->ended = true;
	_exit(EXIT_SUCCESS);
}

static enum download_result copy(int from, int to, const struct fetch_request *limits,
				 struct error *error)
{
	uint64_t began = now_ns(), step_began = began, total = 0;
	char buffer[64 * KIB];

	for (;;) {
		struct pollfd fds[] = { { from, POLLIN, 0 }, { STDIN_FILENO, 0, 0 } };
		uint64_t now;
		ssize_t got;

		poll(fds, ARRAY_SIZE(fds), 100);
		now = now_ns();
		if (fds[1].revents)
			return DOWNLOAD_UNWANTED;
		if (now - step_began > limits->timeout_ns || now - began > limits->max_time_ns) {
			fail(error, "is too slow: %llu bytes came in %.1f s",
			     (unsigned long long)total, (double)(now - began) / NS_PER_SEC);
			return DOWNLOAD_UNAVAILABLE;
		}
		if (!fds[0].revents)
			continue;
		got = read(from, buffer, sizeof(buffer));
		if (got <= 0)
			return DOWNLOAD_DONE;
		if ((total + got) / STEP > total / STEP)
			step_began = now;
		total += got;
		if (total > limits->file_size)
			return DOWNLOAD_TOO_LARGE;
		errno = ENOSPC;
		if (write(to, buffer, got) != got) {
			fail(error, "has it, but the cache cannot take it: %m");
			return DOWNLOAD_UNAVAILABLE;
		}
	}
}

static enum download_result classify(struct curl_result report, struct error *error)
{
	if (!report.ended) {
		fail(error, "cannot be asked, as the process for that ended early");
		return DOWNLOAD_FAILED;
	}
	if (report.status == 404)
		return DOWNLOAD_NOT_FOUND;
	if (report.code == CURLE_FILESIZE_EXCEEDED)
		return DOWNLOAD_TOO_LARGE;
	if (report.status == 200 && report.code == CURLE_OK)
		return DOWNLOAD_DONE;
	if (report.code == CURLE_OK || report.code == CURLE_HTTP_RETURNED_ERROR)
		fail(error, "answers with HTTP status %ld", report.status);
	else
		fail(error, "gives no %sreply: %s", report.status ? "whole " : "",
		     curl_easy_strerror(report.code));
	return report.status ? DOWNLOAD_FAILED : DOWNLOAD_UNAVAILABLE;
}

enum download_result download(const char *url, int fd, const struct fetch_request *limits,
			      struct error *error)
{
	struct curl_result *report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	enum download_result result = DOWNLOAD_FAILED;
	int ends[2] = { -1, -1 };
	pid_t child = report == MAP_FAILED || pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (!child)
		run_child(url, ends[1], limits->file_size, report);
	if (child < 0)
		fail(error, "cannot be asked, as no process can be started: %m");
	close_fd(&ends[1]);
	if (child > 0) {
		result = copy(ends[0], fd, limits, error);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);
	}
	if (result == DOWNLOAD_DONE)
		result = classify(*report, error);
	close_fd(&ends[0]);
	if (report != MAP_FAILED)
		munmap(report, sizeof(*report));
	return result;
}
