// SPDX-License-Identifier: Apache-2.0
#include "pull/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"

#define SEND_BUFFER_SIZE (256 * KIB) /* by default a slow client could pin megabytes */

static int resolve(const char *address, struct addrinfo **found, struct error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	int length = colon ? (int)(colon - address) : 0;
	int bracket = length > 2 && *address == '[' && address[length - 1] == ']';
	char *host = xasprintf("%.*s", length - 2 * bracket, address + bracket);
	struct error ignored;
	uint64_t number;
	int result;

	if (parse_number("", port, (struct range){ 0, UINT16_MAX }, &number, &ignored) ||
	    (!bracket && strchr(host, ':'))) {
		result = fail(
			error,
			"cannot listen on '%s': give PORT, HOST:PORT or [IPV6]:PORT, with a port up to 65535",
			address);
	} else {
		result = getaddrinfo(*host && strcmp(host, "localhost") != 0 ? host : "127.0.0.1",
				     port, &hints, found);
		if (result)
			result = fail(error, "cannot listen on %s: %s", address,
				      gai_strerror(result));
	}
	free(host);
	return result;
}

int address_check(const char *address, struct error *error)
{
	struct addrinfo *found = NULL;

	if (resolve(address, &found, error))
		return -1;
	freeaddrinfo(found);
	return 0;
}

int address_listen(const char *address, int backlog, struct error *error)
{
	struct addrinfo *found = NULL;
	int fd;

	if (resolve(address, &found, error) || !found)
		return -1;
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_SIZE }, sizeof(int)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, backlog)) {
		fail(error, "cannot listen on %s: %m (choose another address)", address);
		close_fd(&fd);
	}
	freeaddrinfo(found);
	return fd;
}

void address_of(int socket, char text[ADDRESS_TEXT_SIZE])
{
	char host[INET6_ADDRSTRLEN + sizeof("%an-interface-name")] = "", port[sizeof("65535")] = "";
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	bool six;

	getsockname(socket, (struct sockaddr *)&address, &size);
	getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
		    NI_NUMERICHOST | NI_NUMERICSERV);
	six = strchr(host, ':');
	snprintf(text, ADDRESS_TEXT_SIZE, "%s%s%s:%s", six ? "[" : "", host, six ? "]" : "", port);
}

bool address_is_numeric(const char *host)
{
	bool six = *host == '[';
	char *text = xasprintf("%.*s", (int)strcspn(host + six, six ? "%]" : ":"), host + six);
	struct in6_addr address;
	bool valid = inet_pton(six ? AF_INET6 : AF_INET, text, &address) == 1;

	free(text);
	return valid;
}

bool address_is_loopback(const char *host)
{
	return address_is_numeric(host) &&
	       (starts_with(host, "127.") || starts_with(host, "[::1]"));
}
