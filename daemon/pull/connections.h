/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Accepts the pull endpoint's connections, and closes those that are too slow. At the limit, the
 * one that has kept us waiting longest is evicted, so that slow clients cannot shut out a quick
 * one. Only the listener's thread calls these, once it has started.
 */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "pull/libmicrohttpd.h"

#define CONNECTIONS_MAX 1280
#define CONNECTIONS_AT_ONCE 16 /* accepted per call, and so the most that can exceed the limit */

enum connection_state {
	CONNECTION_READING, /* we wait for a request */
	CONNECTION_SERVING, /* the client waits for us */
	CONNECTION_WRITING, /* we wait for the client to take its answer */
};

struct connection {
	int fd; /* owned by libmicrohttpd */
	ino_t inode;
	enum connection_state state;
	uint64_t since;
};

struct connections {
	VEC(struct connection) all;
	size_t most;
};

/* Sets the limit so that at least half of the process's descriptors stay free for other uses. */
void connections_init(struct connections *connections);

/* Accepts some connections for @daemon. Returns false if descriptors or memory have run out. */
bool connections_accept(struct connections *connections, int socket, struct MHD_Daemon *daemon);

void connections_set(struct connections *connections, int fd, enum connection_state state);

/* Closes the connections that have timed out. Returns when to call again, or UINT64_MAX. */
uint64_t connections_expire(struct connections *connections);
