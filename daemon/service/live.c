// SPDX-License-Identifier: Apache-2.0
#include "service/live.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/thread.h"

#define CLIENTS_MAX 32 /* in one second; the others stay in the kernel's backlog for the next */
#define SHORTEST_NS (200 * NS_PER_MS)
#define SEND_NS (500 * NS_PER_MS)
#define LISTING_POLL_MS 5

struct live {
	struct service *service;
	pthread_t thread;
	int socket, stop;

	/* Private to the live thread, and to the calls that it makes on the drain thread. */
	struct pollfd fds[CLIENTS_MAX];
	struct client {
		enum profile_type type;
		size_t sent;
	} clients[CLIENTS_MAX];
	size_t count;
	type_set wanted;
	struct open_profile *open_profile;
	struct interval *interval;
	byte_vec answers[TYPE_COUNT];
	bool is_listing;
};

uint64_t live_due(uint64_t listing_ns)
{
	uint64_t least = SHORTEST_NS + 4 * listing_ns;

	return now_ns() + least + NS_PER_SEC - (clock_ns(CLOCK_REALTIME) + least) % NS_PER_SEC;
}

static int ms_until(uint64_t time)
{
	return (int)((time - MIN(time, now_ns())) / NS_PER_MS) + 1;
}

/* Waits for @ms, or until @fd is readable. Returns false if the daemon is stopping. */
static bool rest(const struct live *live, int fd, int ms)
{
	struct pollfd fds[] = { { live->stop, POLLIN, 0 }, { fd, POLLIN, 0 } };

	poll(fds, ARRAY_SIZE(fds), ms);
	return !fds[0].revents;
}

/* Passes over the clients that name no type, and those that have gone, to which a send fails. */
static bool accept_clients(struct live *live)
{
	live->count = live->wanted = 0;
	for (int tries = 0; tries < SOMAXCONN && live->count < CLIENTS_MAX; tries++) {
		int fd = accept4(live->socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		enum profile_type type;
		char name[TYPE_NAME_MAX + 2] = "";

		if (fd < 0)
			break;
		recv(fd, name, sizeof(name) - 1, 0);
		type = type_named(name, strcspn(name, "\n"));
		/* An event that is not known is answered like any type that is not sampled. */
		if (type == TYPE_COUNT && type_is_event_name(name, strcspn(name, "\n")))
			type = TYPE_GOROUTINE;
		if (type == TYPE_COUNT || send(fd, "", 0, MSG_NOSIGNAL)) {
			close_fd(&fd);
			continue;
		}
		live->wanted |= TYPE_BIT(type);
		live->fds[live->count] = (struct pollfd){ fd, POLLOUT, 0 };
		live->clients[live->count++] = (struct client){ type, 0 };
	}
	return live->count;
}

static void list_waits(struct collector *collector, void *context)
{
	struct live *live = context;

	if (!live->is_listing && !collector_is_closing_interval(collector))
		collector_close_interval(collector);
	live->is_listing = collector_is_closing_interval(collector);
}

/* Returns the time that it took. */
static uint64_t await_waits(struct live *live)
{
	uint64_t start = now_ns();

	live->is_listing = false;
	do
		sampler_call(live->service->sampler, list_waits, live);
	while (live->is_listing && now_ns() - start < LIVE_LISTING_MAX_NS &&
	       rest(live, -1, LISTING_POLL_MS));
	return now_ns() - start;
}

static void renew_profile(struct collector *collector, void *context)
{
	struct live *live = context;

	live->interval = collector_renew_profile(collector, &live->open_profile,
						 live->wanted & TYPE_BIT(TYPE_HEAP));
}

static void end_profile(struct collector *collector, void *context)
{
	struct live *live = context;

	interval_free(collector_end_profile(collector, live->open_profile));
	live->open_profile = NULL;
}

static void make_answer(struct live *live, enum profile_type type)
{
	const struct sampler_state state = sampler_state(live->service->sampler);
	const struct interval *interval = interval_of(live->interval, type);
	const struct sample_stats stats = interval ? interval->stats : (struct sample_stats){ 0 };
	char types[TYPES_TEXT_SIZE], *line;
	byte_vec bytes = { 0 };
	json_t *heading;

	if (interval) {
		struct profile *profile =
			exporter_symbolize_quickly(live->service->exporter, interval);

		compact_pack(&bytes, profile_compact(profile));
		profile_free(profile);
	}
	heading = json_pack("{ss sI ss sI sI sI}", "source", state.source, "frequency",
			    (json_int_t)state.frequency, "types", types_list(state.types, types),
			    "samples", (json_int_t)stats.samples, "lost",
			    (json_int_t)losses_total(&stats.losses), "size", (json_int_t)bytes.len);
	line = json_dumps(heading, JSON_COMPACT);
	vec_append(&live->answers[type], line, line ? strlen(line) : 0);
	vec_push(&live->answers[type], '\n');
	vec_append(&live->answers[type], bytes.at, bytes.len);
	json_decref(heading);
	vec_free(&bytes);
	free(line);
}

/* A client that is too slow gets only part of its answer, and the size tells it so. */
static void send_answers(struct live *live)
{
	uint64_t deadline = now_ns() + SEND_NS;

	for (size_t left = live->count; left && now_ns() < deadline;) {
		poll(live->fds, live->count, ms_until(deadline));
		for (size_t i = 0; i < live->count; i++) {
			struct client *client = &live->clients[i];
			const byte_vec *answer = &live->answers[client->type];
			ssize_t sent;

			if (!live->fds[i].revents)
				continue;
			sent = send(live->fds[i].fd, answer->at + client->sent,
				    answer->len - client->sent, MSG_NOSIGNAL);
			client->sent += MAX(sent, 0);
			if (client->sent == answer->len || (sent < 0 && errno != EAGAIN)) {
				close_fd(&live->fds[i].fd);
				left--;
			}
		}
	}
	while (live->count)
		close_fd(&live->fds[--live->count].fd);
}

/* Returns after a second for which nobody has asked. */
static void serve(struct live *live)
{
	uint64_t due = live_due(0);

	sampler_call(live->service->sampler, renew_profile, live);
	while (rest(live, -1, ms_until(due)) && accept_clients(live)) {
		uint64_t listing_ns = live->wanted & LIVE_LISTED_TYPES ? await_waits(live) : 0;

		sampler_call(live->service->sampler, renew_profile, live);
		for_each_type(type) {
			if (live->wanted & TYPE_BIT(type))
				make_answer(live, type);
		}
		interval_free(live->interval);
		send_answers(live);
		for_each_type(type)
			vec_free(&live->answers[type]);
		due = live_due(listing_ns);
	}
	sampler_call(live->service->sampler, end_profile, live);
	malloc_trim(0);
}

static void *run(void *context)
{
	struct live *live = context;

	while (rest(live, live->socket, -1))
		serve(live);
	return NULL;
}

struct live *live_start(struct service *service, int socket)
{
	struct live *live;

	if (socket < 0)
		return NULL;
	live = xzalloc(sizeof(*live));
	*live = (struct live){ service, .socket = socket, .stop = eventfd(0, EFD_CLOEXEC) };
	live->thread = thread_start("pyroprof-live", run, live);
	return live;
}

void live_stop(struct live *live)
{
	if (!live)
		return;
	eventfd_write(live->stop, 1);
	pthread_join(live->thread, NULL);
	close_fd(&live->socket);
	close_fd(&live->stop);
	free(live);
}
