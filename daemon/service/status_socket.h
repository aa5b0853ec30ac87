/* SPDX-License-Identifier: Apache-2.0 */
/* The Unix sockets in the state directory on which the daemon serves its status. Main thread. */
#pragma once

#include <jansson.h>

#include "base/log.h"

#define SOCKET_STATUS "status.sock"
#define SOCKET_TARGETS "targets.sock"

/* The caller must hold the spool's lock. Returns a listening socket, or -1. */
int status_socket_listen(const char *state_directory, const char *name, struct error *error);

/* Accepts one connection, sends it @status, and releases @status. */
void status_socket_answer(int socket, json_t *status);

/* Returns a client's socket, which never blocks; or -1, with errno set. */
int status_socket_connect(const char *state_directory, const char *name);

/* The client's side. Returns NULL on failure. */
json_t *status_socket_ask(const char *state_directory, const char *name, struct error *error);
