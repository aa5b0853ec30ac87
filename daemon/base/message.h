/* SPDX-License-Identifier: Apache-2.0 */
/* Datagrams between our own processes, and the unnamed files that travel with them. Any thread. */
#pragma once

#include "base/log.h"

/* @fd may be -1. Returns false if the other end has gone. */
bool message_send(int socket, const void *message, size_t size, int fd);
bool message_receive(int socket, void *message, size_t size, int *fd);

/* Makes a file with no name in $TMPDIR, or else in /var/tmp or /tmp. Returns it, or -1. */
int scratch_open(struct error *error);
