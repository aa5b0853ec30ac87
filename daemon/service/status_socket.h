/* SPDX-License-Identifier: Apache-2.0 */
/* The socket in the state directory on which a daemon gives its status, as JSON, to any caller. */
#pragma once

#include <jansson.h>

#include "base/log.h"

/* The caller has the state directory's lock. Returns a listening socket, or -1. */
int status_socket_listen(const char *state_directory, struct error *error);

/* Takes @status, and gives it to one caller. */
void status_socket_answer(int socket, json_t *status);

/* Returns NULL on failure. */
json_t *status_socket_ask(const char *state_directory, struct error *error);
