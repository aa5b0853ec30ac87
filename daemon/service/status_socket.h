/* SPDX-License-Identifier: Apache-2.0 */
/* The sockets in the state directory on which a daemon gives JSON to any caller. */
#pragma once

#include <jansson.h>

#include "base/log.h"

#define SOCKET_STATUS "status.sock"
#define SOCKET_TARGETS "targets.sock"

/* The caller has the state directory's lock. Returns a listening socket, or -1. */
int status_socket_listen(const char *state_directory, const char *name, struct error *error);

/* Takes @status, and gives it to one caller. */
void status_socket_answer(int socket, json_t *status);

/* Returns NULL on failure. */
json_t *status_socket_ask(const char *state_directory, const char *name, struct error *error);
