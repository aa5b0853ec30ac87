/* SPDX-License-Identifier: Apache-2.0 */
/* Datagrams between our own processes, and the scratch files passed with them. Any thread. */
#pragma once

#include "base/log.h"

/* A message carries the descriptor @fd, or none if -1. Both return false if the peer has gone. */
bool message_send(int socket, const void *message, size_t size, int fd);
bool message_receive(int socket, void *message, size_t size, int *fd);

/* Creates an unlinked file in $TMPDIR, or else in /var/tmp or /tmp. Returns its fd, or -1. */
int scratch_open(struct error *error);
