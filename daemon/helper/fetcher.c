// SPDX-License-Identifier: Apache-2.0
#include "helper/helper.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "helper/download.h"
#include "sandbox/jobs/jobs.h"
#include "store/store.h"

#define PARTIAL "partial."
#define RETRY_NS (600 * NS_PER_SEC)
#define CHECK_MEMORY (1024 * MIB)

struct server {
	const char *url;
	uint64_t retry_at;
};

typedef VEC(struct server) server_list;

struct cached_file {
	const char *path;
	uint64_t used_at, size;
};

static int check_file(int fd, struct fetch_reply *reply, struct error *error)
{
	struct download_job job = { .id = reply->id, .fd = fd };
	const struct sandbox sandbox = {
		.function = job_check_download,
		.state = &job,
		.result_size = sizeof(job.shared_id),
		.fds = &fd,
		.fd_count = 1,
		.memory = CHECK_MEMORY,
		.mapped = sandbox_mapped_size(fd),
		.if_corrupt = "check the server",
		.if_too_large = "check the server",
	};

	if (sandbox_run(&sandbox, error))
		return -1;
	job.shared_id[sizeof(job.shared_id) - 1] = '\0';
	if (fetcher_takes(job.shared_id))
		memcpy(reply->shared_id, job.shared_id, sizeof(job.shared_id));
	return 0;
}

static int compare_by_use(const void *a, const void *b)
{
	return compare_u64(((const struct cached_file *)b)->used_at,
			   ((const struct cached_file *)a)->used_at);
}

/* Removes the files that were used longest ago, until the rest fit. */
static void trim_cache(uint64_t size_max)
{
	VEC(struct cached_file) files = { 0 };
	glob_t names = { 0 };
	struct stat status;
	uint64_t total = 0;

	glob(".build-id/[0-9a-f][0-9a-f]/*.debug", GLOB_NOSORT, NULL, &names);
	for (size_t i = 0; i < names.gl_pathc; i++) {
		if (!lstat(names.gl_pathv[i], &status))
			vec_push(&files, { names.gl_pathv[i], timespec_ns(status.st_mtim),
					   status.st_size });
	}
	vec_sort(&files, compare_by_use);
	vec_for_each(file, &files) {
		if (total + file->size > size_max)
			unlink(file->path);
		else
			total += file->size;
	}
	vec_free(&files);
	globfree(&names);
}

/* Removes abandoned downloads. Concurrent commands share a cache, so each locks its own. */
static void remove_leftovers(void)
{
	glob_t names = { 0 };

	glob(PARTIAL "*", GLOB_NOSORT, NULL, &names);
	for (size_t i = 0; i < names.gl_pathc; i++) {
		int fd = open(names.gl_pathv[i], O_RDWR | O_CLOEXEC | O_NOFOLLOW);

		if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB))
			unlink(names.gl_pathv[i]);
		close_fd(&fd);
	}
	globfree(&names);
}

/* Names the server by its host alone, since the rest of a URL may be secret. */
static void report_server(const struct server *server, enum fetch_outcome outcome, const char *what,
			  struct fetch_reply *reply)
{
	const char *host = strstr(server->url, "://") + strlen("://");

	host = strrchr(host, '@') ? strrchr(host, '@') + 1 : host;
	fail(&reply->problem, "%.*s %s", (int)strcspn(host, "/"), host, what);
	reply->outcome = MAX(reply->outcome, outcome);
}

static int move_into_cache(const char *partial, const char *path, struct error *error)
{
	char *directory = xasprintf("%.*s", (int)(basename(path) - path), path);
	int result = make_directories(directory, S_IRWXU, error);

	free(directory);
	if (!result && rename(partial, path))
		return fail(error, "the cache cannot take it: %m");
	return result;
}

/* Sets the outcome in @reply. A file enters the cache only after a sandbox has checked it. */
static void ask_server(struct server *server, const struct fetch_request *request, const char *path,
		       struct fetch_reply *reply)
{
	char *url = xasprintf("%s%sbuildid/%s/debuginfo", server->url,
			      ends_with(server->url, "/") ? "" : "/", reply->id);
	char partial[] = PARTIAL "XXXXXX";
	int fd = mkostemp(partial, O_CLOEXEC);
	enum download_result result = DOWNLOAD_UNAVAILABLE;
	struct error cause, problem;

	if (fd < 0 || flock(fd, LOCK_EX))
		fail(&cause, "is not asked, as the cache cannot be written: %m");
	else
		result = download(url, fd, request, &cause);
	if (result == DOWNLOAD_UNAVAILABLE)
		server->retry_at = now_ns() + RETRY_NS;
	if (result == DOWNLOAD_UNAVAILABLE || result == DOWNLOAD_FAILED) {
		report_server(server, FETCH_FAILED, cause.text, reply);
	} else if (result == DOWNLOAD_TOO_LARGE) {
		fail(&problem, "has it, but it is over the limit of %llu bytes",
		     (unsigned long long)request->file_size);
		report_server(server, FETCH_REFUSED, problem.text, reply);
	} else if (result == DOWNLOAD_DONE && check_file(fd, reply, &cause)) {
		fail(&problem, "sent a wrong file for build id %s: %s", reply->id, cause.text);
		report_server(server, FETCH_REFUSED, problem.text, reply);
	} else if (result == DOWNLOAD_DONE) {
		reply->outcome =
			move_into_cache(partial, path, &reply->problem) ? FETCH_FAILED : FETCH_DONE;
	}
	unlink(partial);
	close_fd(&fd);
	free(url);
	if (result == DOWNLOAD_UNWANTED)
		_exit(EXIT_SUCCESS);
}

static void fetch(server_list *servers, const struct fetch_request *request,
		  struct fetch_reply *reply)
{
	char *path = xasprintf(FETCHER_CACHED_FORMAT, reply->id, reply->id + 2);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct error ignored;

	if (fd >= 0 && !check_file(fd, reply, &ignored)) {
		futimens(fd, NULL);
		reply->outcome = FETCH_DONE;
	}
	close_fd(&fd);
	for (size_t i = 0; i < servers->len && reply->outcome != FETCH_DONE; i++) {
		if (now_ns() >= servers->at[i].retry_at)
			ask_server(&servers->at[i], request, path, reply);
		else
			reply->outcome = FETCH_FAILED;
	}
	free(path);
}

/* Also fetches the dwz file. Without it, only the names of some inlined calls are missing. */
static void serve(server_list *servers, const struct fetch_request *request,
		  struct fetch_reply *reply)
{
	struct fetch_reply shared = { 0 };
	char *path = xasprintf(FETCHER_CACHED_FORMAT, reply->id, reply->id + 2);

	fetch(servers, request, reply);
	if (reply->outcome == FETCH_DONE && *reply->shared_id) {
		memcpy(shared.id, reply->shared_id, sizeof(shared.id));
		fetch(servers, request, &shared);
		if (*shared.problem.text)
			reply->problem = shared.problem;
	}
	if (reply->outcome == FETCH_DONE) {
		utimensat(AT_FDCWD, path, NULL, 0);
		trim_cache(request->cache_size);
	}
	free(path);
}

/* We create and remove files in the cache with our privileges, so only we may write to it. */
static int enter_cache(const char *path, struct error *error)
{
	struct stat status;

	if (make_directories(path, S_IRWXU, error))
		return -1;
	if (chdir(path) || stat(".", &status))
		return fail(error, "cannot use the cache %s: %m", path);
	if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
		return fail(error, "others can write to the cache %s (make it yours alone)", path);
	remove_leftovers();
	return 0;
}

int fetcher_main(int argc, char **argv)
{
	char *urls = xasprintf("%s", getenv("DEBUGINFOD_URLS") ?: ""), *rest;
	struct error problem = { "" };
	bool usable = argc == 2 && !enter_cache(argv[1], &problem);
	struct fetch_request request;
	server_list servers = { 0 };
	int fd;

	prctl(PR_SET_NAME, "pyroprof-fetch");
	elf_version(EV_CURRENT);
	for (char *url = strtok_r(urls, " ", &rest); url; url = strtok_r(NULL, " ", &rest))
		vec_push(&servers, { .url = url });
	while (message_receive(STDIN_FILENO, &request, sizeof(request), &fd)) {
		struct fetch_reply reply = { .outcome = usable ? FETCH_UNKNOWN : FETCH_FAILED,
					     .problem = problem };

		problem.text[0] = '\0';
		memcpy(reply.id, request.id, sizeof(reply.id));
		if (usable)
			serve(&servers, &request, &reply);
		if (!message_send(STDIN_FILENO, &reply, sizeof(reply), -1))
			break;
	}
	vec_free(&servers);
	free(urls);
	return EXIT_SUCCESS;
}
