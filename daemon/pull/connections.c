// SPDX-License-Identifier: Apache-2.0
#include "pull/connections.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* These limit a whole request or reply, so trickling bytes does not extend them. */
#define READING_MAX_NS (30 * NS_PER_SEC)
#define WRITING_MAX_NS (120 * NS_PER_SEC)

void connections_init(struct connections *connections)
{
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	*connections = (struct connections){ .most = MIN(files.rlim_cur / 2, CONNECTIONS_MAX) };
}

static ino_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) || !S_ISSOCK(status.st_mode) ? 0 : status.st_ino;
}

/* RHEL 7's libmicrohttpd does not report a close, and the descriptor may have been reused. */
static bool is_open(const struct connection *connection)
{
	return inode_of(connection->fd) == connection->inode;
}

static void forget(struct connections *connections, struct connection *connection)
{
	*connection = connections->all.at[--connections->all.len];
}

/* After the shutdown, libmicrohttpd sees the end of the stream and closes the socket. */
static void evict(struct connections *connections, struct connection *connection)
{
	if (is_open(connection))
		shutdown(connection->fd, SHUT_RDWR);
	forget(connections, connection);
}

static void evict_oldest(struct connections *connections)
{
	struct connection *oldest = NULL;

	vec_for_each(connection, &connections->all) {
		if (connection->state != CONNECTION_SERVING &&
		    (!oldest || connection->since < oldest->since))
			oldest = connection;
	}
	if (oldest)
		evict(connections, oldest);
}

static void forget_closed(struct connections *connections)
{
	for (size_t i = connections->all.len; i--;) {
		if (!is_open(&connections->all.at[i]))
			forget(connections, &connections->all.at[i]);
	}
}

static struct connection *find(struct connections *connections, int fd)
{
	vec_for_each(connection, &connections->all) {
		if (connection->fd == fd)
			return connection;
	}
	return NULL;
}

static void add(struct connections *connections, int fd)
{
	struct connection *closed = find(connections, fd);

	if (closed)
		forget(connections, closed);
	if (connections->all.len >= connections->most)
		evict_oldest(connections);
	vec_push(&connections->all, { fd, inode_of(fd), CONNECTION_READING, now_ns() });
}

bool connections_accept(struct connections *connections, int socket, struct MHD_Daemon *daemon)
{
	if (connections->all.len + CONNECTIONS_AT_ONCE > connections->most)
		forget_closed(connections);
	for (int i = 0; i < CONNECTIONS_AT_ONCE; i++) {
		struct sockaddr_storage peer;
		socklen_t size = sizeof(peer);
		int fd = accept4(socket, (struct sockaddr *)&peer, &size,
				 SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0)
			return errno == EAGAIN || errno == ECONNABORTED;
		/* libmicrohttpd closes the socket if this fails. */
		if (MHD_add_connection(daemon, fd, (struct sockaddr *)&peer, size))
			add(connections, fd);
	}
	return true;
}

void connections_set(struct connections *connections, int fd, enum connection_state state)
{
	struct connection *connection = find(connections, fd);

	if (connection) {
		connection->state = state;
		connection->since = now_ns();
	}
}

uint64_t connections_expire(struct connections *connections)
{
	uint64_t now = now_ns(), next = UINT64_MAX;

	for (size_t i = connections->all.len; i--;) {
		struct connection *connection = &connections->all.at[i];
		uint64_t deadline =
			connection->since +
			(connection->state == CONNECTION_READING ? READING_MAX_NS : WRITING_MAX_NS);

		if (connection->state == CONNECTION_SERVING)
			continue;
		if (deadline <= now)
			evict(connections, connection);
		else
			next = MIN(next, deadline);
	}
	return next;
}
