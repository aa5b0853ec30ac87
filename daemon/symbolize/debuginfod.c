// SPDX-License-Identifier: Apache-2.0
#include "symbolize/debuginfod.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/backoff.h"
#include "base/spawn.h"
#include "base/table.h"
#include "model/fetcher_protocol.h"

#define FILES_MAX 16384
#define SENT_MAX 32 /* so few that neither side ever finds the socket full */
#define WASTED_MAX 3
#define FIRST_PAUSE_NS (5 * NS_PER_SEC)
#define MISS_PAUSE_NS (600 * NS_PER_SEC)
#define REFUSAL_PAUSE_NS (3600 * NS_PER_SEC) /* another try would be a whole download */
#define FORGET_NS (2 * REFUSAL_PAUSE_NS)

struct wanted_file {
	build_id_text id, shared_id;
	bool queued, cached, warned;
	bool used; /* it has been used since it was last fetched */
	unsigned int wasted; /* how often it was evicted from the cache before any use */
	uint64_t wanted_at, due_at, pause;
	char owner[];
};

struct debuginfod {
	const struct debuginfod_settings *settings;
	struct table files;
	VEC(struct wanted_file *) queue;
	size_t sent; /* how many at the front of the queue the fetcher has been sent */
	struct child fetcher;
	ending_children ended;
	uint64_t waited_ns, swept_at;
	bool gave_up; /* a wait was cut short, so nothing more is asked for */
	char path[PATH_MAX];
};

struct debuginfod *debuginfod_new(const struct debuginfod_settings *settings)
{
	const struct debuginfod client = { .settings = settings };

	return settings->urls.len ? xduplicate(&client, sizeof(client)) : NULL;
}

/* The fetcher exits when it finds its socket closed, after removing any partial download. */
static void stop_fetcher(struct debuginfod *client)
{
	child_end(&client->fetcher, 0, &client->ended);
	children_reap(&client->ended);
	client->sent = 0;
}

void debuginfod_free(struct debuginfod *client)
{
	if (!client)
		return;
	stop_fetcher(client);
	children_free(&client->ended);
	table_free_values(&client->files);
	vec_free(&client->queue);
	free(client);
}

static bool is_proxy_variable(const char *entry)
{
	static const char *const names[] = { "http_proxy=", "https_proxy=", "all_proxy=",
					     "no_proxy=" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strncasecmp(entry, names[i], strlen(names[i])))
			return true;
	}
	return false;
}

/* The URLs go in the environment: they may hold passwords, and anyone can read arguments. */
static int start_fetcher(struct debuginfod *client, struct error *error)
{
	const char *cache = client->settings->cache;
	char *urls = xasprintf("DEBUGINFOD_URLS=");
	struct child_command command = { .subcommand = "fetcher", .arguments = { &cache, 1, 0 } };
	int result;

	vec_for_each(url, &client->settings->urls) {
		char *longer = xasprintf("%s %s", urls, *url);

		free(urls);
		urls = longer;
	}
	vec_push(&command.variables, urls);
	for (char **entry = environ; entry && *entry; entry++) {
		if (is_proxy_variable(*entry))
			vec_push(&command.variables, *entry);
	}
	result = child_start(&client->fetcher, &command, error);
	vec_free(&command.variables);
	free(urls);
	return result;
}

/* Replies come in the order of the queue. */
static void take_reply(struct debuginfod *client, const struct fetch_reply *reply)
{
	struct wanted_file *file = client->queue.at[0];

	vec_remove(&client->queue, 0);
	file->queued = file->used = false;
	file->cached = reply->outcome == FETCH_DONE;
	memcpy(file->shared_id, reply->shared_id, sizeof(file->shared_id));
	if (reply->outcome == FETCH_FAILED)
		file->pause = backoff_next((struct backoff){ FIRST_PAUSE_NS, MISS_PAUSE_NS },
					   file->pause);
	else
		file->pause = reply->outcome == FETCH_UNKNOWN ? MISS_PAUSE_NS : REFUSAL_PAUSE_NS;
	file->due_at = now_ns() + file->pause;
	if (*reply->problem.text && !file->warned)
		log_warning("debuginfod, for %s: %s", file->owner, reply->problem.text);
	file->warned |= *reply->problem.text != '\0';
}

static void fail_all(struct debuginfod *client, const char *why)
{
	struct fetch_reply reply = { .outcome = FETCH_FAILED };

	stop_fetcher(client);
	fail(&reply.problem, "%s", why);
	for (; client->queue.len; reply.problem.text[0] = '\0')
		take_reply(client, &reply);
}

static void send_requests(struct debuginfod *client)
{
	const struct debuginfod_settings *settings = client->settings;
	struct fetch_request request = {
		.cache_size = settings->cache_size,
		.file_size = settings->file_size ?: settings->cache_size,
		.timeout_ns = settings->timeout_ns,
		.max_time_ns = settings->max_time_ns,
	};
	struct error error;

	if (client->queue.len && !client->fetcher.pid && start_fetcher(client, &error))
		fail_all(client, error.text);
	for (; client->sent < MIN(client->queue.len, SENT_MAX); client->sent++) {
		memcpy(request.id, client->queue.at[client->sent]->id, sizeof(request.id));
		message_send(client->fetcher.socket, &request, sizeof(request), -1);
	}
}

static void collect(struct debuginfod *client, int timeout_ms)
{
	struct fetch_reply reply;
	int fd;

	while (client->sent &&
	       poll(&(struct pollfd){ client->fetcher.socket, POLLIN, 0 }, 1, timeout_ms) > 0) {
		if (!message_receive(client->fetcher.socket, &reply, sizeof(reply), &fd)) {
			fail_all(client, "the process that fetches was killed");
			return;
		}
		client->sent--;
		take_reply(client, &reply);
		send_requests(client);
		timeout_ms = 0;
	}
}

static void forget_unwanted(struct debuginfod *client, uint64_t now)
{
	struct wanted_file *file;

	table_for_each(file, &client->files) {
		if (!file->queued && now - file->wanted_at > FORGET_NS)
			free(table_remove(&client->files, file->id, strlen(file->id)));
	}
	client->swept_at = now;
}

void debuginfod_poll(struct debuginfod *client)
{
	collect(client, 0);
	if (!client->queue.len)
		stop_fetcher(client);
	if (now_ns() - client->swept_at > MISS_PAUSE_NS)
		forget_unwanted(client, now_ns());
}

static bool is_interrupted(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
	       sigismember(&pending, SIGHUP);
}

void debuginfod_wait(struct debuginfod *client)
{
	while (client->queue.len) {
		uint64_t began = now_ns();

		log_progress("fetching the debug file of %s, and %zu more",
			     basename(client->queue.at[0]->owner), client->queue.len - 1);
		collect(client, 100);
		client->waited_ns += now_ns() - began;
		client->gave_up =
			is_interrupted() || client->waited_ns > client->settings->max_time_ns;
		if (client->gave_up && client->queue.len)
			fail_all(
				client,
				is_interrupted()
					? "the wait was interrupted"
					: "the time for fetching is up (raise DEBUGINFOD_MAXTIME)");
	}
}

/* The cache evicts by mtime, so this updates it. Sets @client->path. False if the file has gone. */
static bool renew_in_cache(struct debuginfod *client, const char *id)
{
	snprintf(client->path, sizeof(client->path), "%s/" FETCHER_CACHED_FORMAT,
		 client->settings->cache, id, id + 2);
	return !utimensat(AT_FDCWD, client->path, NULL, 0) || !access(client->path, R_OK);
}

/*
 * A file that was evicted before its first use is fetched again at once. One that was used waits
 * out its pause, or else a cache that is too small would keep a server busy for ever.
 */
static void use(struct debuginfod *client, struct wanted_file *file)
{
	if (*file->shared_id)
		renew_in_cache(client, file->shared_id);
	file->cached = renew_in_cache(client, file->id);
	if (!file->cached && !file->used && file->wasted++ < WASTED_MAX)
		file->due_at = 0;
	file->used |= file->cached;
}

const char *debuginfod_find(struct debuginfod *client, const char *build_id, const char *owner)
{
	size_t length = strlen(build_id);
	struct wanted_file *file = table_get(&client->files, build_id, length);

	if (!file && (!fetcher_takes(build_id) || client->files.count >= FILES_MAX))
		return NULL;
	if (!file) {
		file = xzalloc(sizeof(*file) + strlen(owner) + 1);
		memcpy(file->id, build_id, length + 1);
		memcpy(file->owner, owner, strlen(owner) + 1);
		table_put(&client->files, file->id, length, file);
	}
	file->wanted_at = now_ns();
	if (file->cached)
		use(client, file);
	if (!file->cached && !file->queued && !client->gave_up && file->wanted_at >= file->due_at) {
		file->queued = true;
		vec_push(&client->queue, file);
		send_requests(client);
	}
	return file->cached ? client->path : NULL;
}

void debuginfod_refuse(struct debuginfod *client, const char *build_id)
{
	struct wanted_file *file = table_get(&client->files, build_id, strlen(build_id));

	if (renew_in_cache(client, file->id))
		unlink(client->path);
	file->cached = false;
	file->due_at = now_ns() + REFUSAL_PAUSE_NS;
}
