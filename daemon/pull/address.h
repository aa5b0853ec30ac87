/* SPDX-License-Identifier: Apache-2.0 */
/* The addresses that servers listen on, and that a Host header names. Any thread. */
#pragma once

#include "base/log.h"

#define ADDRESS_TEXT_SIZE 96

/* These take "PORT", ":PORT", "HOST:PORT" or "[IPV6]:PORT". The default host is loopback. */
int address_check(const char *address, struct error *error);

/* Returns a socket that does not block, or -1. */
int address_listen(const char *address, int backlog, struct error *error);

/* Sets @text to the socket's own address, like "127.0.0.1:80" or "[::1]:80". */
void address_of(int socket, char text[ADDRESS_TEXT_SIZE]);

/* Whether @host, which may have a port, is an IP address; and whether it is one of loopback. */
bool address_is_numeric(const char *host);
bool address_is_loopback(const char *host);
