// SPDX-License-Identifier: Apache-2.0
#include "scrape.h"

#include <curl/curl.h>
#include <signal.h>
#include <unistd.h>

#include "change.h"
#include "model/helper_protocol.h"
#include "pprof/pprof.h"
#include "sandbox/privileges.h"
#include "sandbox/sandbox.h"

#define MEMORY_MAX (512 * MIB)

struct parse {
	/* What the sandbox gives back. */
	struct sizes {
		uint64_t totals, result;
	} sizes;

	const struct scrape_request *request;
	byte_vec body;
	int file;
};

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

static int too_large(struct error *error)
{
	return fail(error, "its profile is over the limit of %zu MiB", SCRAPE_SIZE_MAX / MIB);
}

/* It follows no redirect. The process ends soon, so nothing in this file is freed. */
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
		return too_large(error);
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

static const Pprof__Profile *decode(const byte_vec *bytes, enum profile_type type,
				    struct error *error)
{
	const Pprof__Profile *message = pprof_decode(bytes, xzalloc(sizeof(struct arena)), error);

	if (message && profile_has_columns(message, type))
		return message;
	fail(error, "its reply is no %s profile in pprof's format (check the path)",
	     profile_types[type].name);
	return NULL;
}

static const Pprof__Profile *decode_body(const struct parse *parse, struct error *error)
{
	byte_vec plain = { 0 };

	bytes_gunzip(&plain, parse->body.at, parse->body.len, SCRAPE_SIZE_MAX + 1);
	if (plain.len > SCRAPE_SIZE_MAX) {
		too_large(error);
		return NULL;
	}
	return decode(plain.len ? &plain : &parse->body, parse->request->type, error);
}

static const Pprof__Profile *last_totals(const struct scrape_request *request, int file)
{
	byte_vec bytes = { 0 };
	struct error ignored;

	return bytes_read_at(&bytes, file, 0, request->totals_size)
		       ? NULL
		       : decode(&bytes, request->type, &ignored);
}

static int parse_body(void *state, struct error *error)
{
	struct parse *parse = state;
	const struct scrape_request *request = parse->request;
	const Pprof__Profile *now = decode_body(parse, error);
	bool counts_up = request->type != TYPE_CPU && request->type != TYPE_GOROUTINE &&
			 !starts_with(basename(request->url), "delta_");
	byte_vec bytes = { 0 };

	if (!now) {
		parse->sizes.totals = request->totals_size;
		return -1;
	}
	if (counts_up)
		bytes_pack(&bytes, &now->base);
	parse->sizes.totals = bytes.len;
	now = profile_message(
		counts_up ? change_since(request->type, now, last_totals(request, parse->file))
			  : change_as_given(request->type, now));
	bytes_pack(&bytes, &now->base);
	parse->sizes.result = bytes.len - parse->sizes.totals;
	if (pwrite(parse->file, bytes.at, bytes.len, 0) == (ssize_t)bytes.len)
		return 0;
	parse->sizes = (struct sizes){ 0 };
	return fail(error, "cannot write a scratch file (free space in /var/tmp, or set TMPDIR)");
}

/* The parser keeps neither the connection nor the daemon's socket, which brings others' URLs. */
static void serve(const struct scrape_request *request, int file, struct scrape_reply *reply)
{
	struct parse parse = { .request = request, .file = file };
	const struct sandbox sandbox = {
		.function = parse_body,
		.state = &parse,
		.result_size = sizeof(parse.sizes),
		.fds = &file,
		.fd_count = 1,
		.memory = MEMORY_MAX,
		.if_corrupt = "check the path",
		.if_too_large = "leave this type out",
	};

	/* One that was killed may have written half of the totals, so they then count as none. */
	if (fetch(request, &parse.body, &reply->problem) ||
	    sandbox_run(&sandbox, &reply->problem) == -EAGAIN)
		return;
	reply->totals_size = parse.sizes.totals;
	reply->result_size = parse.sizes.result;
}

static void run_request(const struct scrape_request *request, int file)
{
	struct scrape_reply reply = { request->serial, request->totals_size, 0, { "" } };

	alarm(request->timeout_ms / 1000 + SCRAPE_SLACK_SECONDS);
	serve(request, file, &reply);
	/* The daemon reads replies once an interval, so this may wait. */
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
