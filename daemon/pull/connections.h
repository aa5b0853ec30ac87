/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Accepts the pull endpoint's connections, and closes those that keep us waiting. When there are
 * too many, the one that has done so for longest makes room, so that slow clients cannot shut out
 * a quick one. Only the thread that runs libmicrohttpd makes these calls.
 */
#pragma once

#include <microhttpd.h>
#include <sys/types.h>

#include "base/vec.h"

#define CONNECTIONS_MAX 1280
#define CONNECTIONS_AT_ONCE 16 /* so many more are open, until libmicrohttpd closes the evicted */

enum connection_state {
	CONNECTION_READING, /* we wait for a request */
	CONNECTION_SERVING, /* the client waits for us */
	CONNECTION_WRITING, /* we wait for the client to take its answer */
};

struct connection {
	int fd; /* libmicrohttpd's */
	ino_t inode;
	enum connection_state state;
	uint64_t since;
};

struct connections {
	VEC(struct connection) all;
	size_t most;
};

/* They leave at least half of the process's descriptors to the rest of it. */
void connections_init(struct connections *connections);

/* Hands some of those that wait on @socket to @daemon. Returns false if the host lacks the means.
 */
bool connections_accept(struct connections *connections, int socket, struct MHD_Daemon *daemon);

void connections_set(struct connections *connections, int fd, enum connection_state state);

/* Closes those whose time is up. Returns when to call again, or UINT64_MAX. */
uint64_t connections_expire(struct connections *connections);
