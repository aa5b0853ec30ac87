// SPDX-License-Identifier: Apache-2.0
/* The feed that asks the daemon for each second, as service/live.h describes. */
#include "top/feed.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pprof/pprof.h"
#include "pprof/profile.h"
#include "service/live.h"
#include "service/status_socket.h"

#define CHUNK_SIZE (256 * KIB)
#define SILENCE_NS (5 * NS_PER_SEC)
#define GAP_NS (100 * NS_PER_MS) /* two seconds that are closer than this follow one another */

struct follower {
	struct feed feed;
	const char *state_directory;
	byte_vec answer;
	uint64_t asked_at;
	int64_t listed_until; /* the end of the last second whose open waits were listed */
};

static int ask(struct follower *follower)
{
	struct feed *feed = &follower->feed;
	const char *name = profile_types[feed->type].name;
	struct ucred daemon = { 0 };

	close_fd(&feed->fd);
	feed->fd = status_socket_connect(follower->state_directory, SOCKET_LIVE);
	if (feed->fd < 0)
		return -1;
	send(feed->fd, name, strlen(name), MSG_NOSIGNAL);
	getsockopt(feed->fd, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){ sizeof(daemon) });
	/* A daemon in another PID namespace has no pid here. */
	snprintf(feed->title, sizeof(feed->title),
		 daemon.pid ? "following the daemon (process %d)" : "following the daemon",
		 daemon.pid);
	follower->asked_at = now_ns();
	return 0;
}

static void ask_again(struct follower *follower)
{
	struct error *problem = &follower->feed.problem;

	if (!ask(follower))
		return;
	if (errno == ECONNREFUSED || errno == ENOENT)
		fail(problem, "the daemon has stopped; waiting for it to start again");
	else if (errno == EAGAIN)
		fail(problem, "the daemon has too many clients; waiting for a turn");
	else
		fail(problem, "cannot reach the daemon: %m; trying again");
}

/* Returns true once the daemon has sent all that it will. */
static bool receive(struct follower *follower)
{
	byte_vec *answer = &follower->answer;
	ssize_t got;

	do {
		vec_reserve(answer, CHUNK_SIZE);
		got = read(follower->feed.fd, answer->at + answer->len, CHUNK_SIZE);
		answer->len += MAX(got, 0);
	} while (got > 0 && answer->len <= PPROF_UNZIPPED_MAX);
	return got >= 0 || errno != EAGAIN;
}

/* The list may have events, whose names are new to us. */
static type_set read_types(const char *list)
{
	type_set types = 0;

	for (size_t length; (length = strcspn(list, ", "));
	     list += length + strspn(list + length, ", ")) {
		type_of_event(list, length);
		types |= TYPE_BIT(type_named(list, length));
	}
	return types & TYPES_ALL;
}

/* Returns the size of the profile that follows, or -1. */
static json_int_t read_heading(struct feed *feed, const byte_vec *line, struct feed_second *second)
{
	json_t *heading = json_loadb((const char *)line->at, line->len, 0, NULL);
	json_int_t frequency, samples, lost, size = -1;
	const char *source, *types;

	if (heading &&
	    !json_unpack(heading, "{ss sI ss sI sI sI}", "source", &source, "frequency", &frequency,
			 "types", &types, "samples", &samples, "lost", &lost, "size", &size)) {
		snprintf(feed->source, sizeof(feed->source), "%s", source);
		feed->frequency = frequency;
		feed->types = read_types(types);
		*second = (struct feed_second){ NULL, samples, lost };
	}
	json_decref(heading);
	return size;
}

/* Whether the second's waits are only its own, and not also those of the time before it. */
static bool has_own_waits(struct follower *follower, const Pprof__Profile *message)
{
	bool follows = (uint64_t)message->time_nanos - follower->listed_until + GAP_NS < 2 * GAP_NS;

	if (!(TYPE_BIT(follower->feed.type) & LIVE_LISTED_TYPES))
		return true;
	follower->listed_until = (int64_t)((uint64_t)message->time_nanos + message->duration_nanos);
	return follows;
}

static void explain_absence(struct feed *feed)
{
	const char *name = profile_types[feed->type].name;
	char types[TYPES_TEXT_SIZE], remedy[128] = "it needs the module";

	if (feed->type >= TYPE_FIRST_EVENT)
		snprintf(remedy, sizeof(remedy), "add it to events, or give the event in full");
	else if (strcmp(feed->source, "perf") != 0)
		snprintf(remedy, sizeof(remedy),
			 "add it to profile_types, or run: pyroprof top -t %s %s", name,
			 feed->type == TYPE_HEAP || feed->type == TYPE_EXCEPTIONS ||
					 feed->type == TYPE_ALLOC
				 ? "-p PID"
				 : "-a");
	fail(&feed->problem, "the daemon does not take %s, only %s (%s)", name,
	     types_list(feed->types, types), remedy);
}

static void take_answer(struct follower *follower, second_handler *handler, void *context)
{
	struct feed *feed = &follower->feed;
	const byte_vec *answer = &follower->answer;
	uint8_t *end = memchr(answer->at, '\n', answer->len);
	const byte_vec line = { answer->at, end ? end + 1 - answer->at : 0, 0 };
	const byte_vec bytes = { answer->at + line.len, answer->len - line.len, 0 };
	struct feed_second second = { 0 };
	json_int_t size = read_heading(feed, &line, &second);
	struct arena arena = { 0 };

	/* A daemon that is stopping sends nothing, and one that we kept waiting only a part. */
	if (!answer->len || size > (json_int_t)bytes.len)
		return;
	*feed->problem.text = '\0';
	if (size >= 0 && !(feed->types & TYPE_BIT(feed->type)))
		explain_absence(feed);
	if (size > 0)
		second.message = pprof_decode(&bytes, &arena, &(struct error){ "" });
	if (size && (!second.message || !profile_has_columns(second.message, feed->type)))
		fail(&feed->problem, "cannot read the daemon's answer (restart the daemon)");
	else if (size && has_own_waits(follower, second.message))
		handler(context, &second);
	arena_free(&arena);
}

static void follower_read(struct feed *feed, second_handler *handler, void *context)
{
	struct follower *follower = (struct follower *)feed;

	if (feed->fd < 0) {
		ask_again(follower);
	} else if (receive(follower)) {
		/* The next request goes first, so that no second ends while this one is decoded. */
		close_fd(&feed->fd);
		if (follower->answer.len)
			ask(follower);
		take_answer(follower, handler, context);
		follower->answer.len = 0;
	} else if (now_ns() - follower->asked_at > SILENCE_NS) {
		fail(&feed->problem, "the daemon is slow to answer; waiting for it");
	}
}

static void follower_choose(struct feed *feed, enum profile_type type)
{
	struct follower *follower = (struct follower *)feed;

	feed->type = type;
	*feed->problem.text = '\0';
	if (feed->types && !(feed->types & TYPE_BIT(type)))
		explain_absence(feed);
	follower->answer.len = 0;
	ask_again(follower);
}

static void follower_close(struct feed *feed)
{
	close_fd(&feed->fd);
	vec_free(&((struct follower *)feed)->answer);
	free(feed);
}

struct feed *feed_follow(const char *state_directory, enum profile_type type)
{
	struct follower follower = { .state_directory = state_directory };

	follower.feed = (struct feed){ .type = type,
				       .fd = -1,
				       .read = follower_read,
				       .choose = follower_choose,
				       .close = follower_close };
	if (ask(&follower) && errno != EAGAIN)
		return NULL;
	return xduplicate(&follower, sizeof(follower));
}
