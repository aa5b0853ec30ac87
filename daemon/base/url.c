// SPDX-License-Identifier: Apache-2.0
#include "base/url.h"

#include <stdlib.h>

#define PPROF_ROUTES "/debug/pprof/"

static const char *skip_scheme(const char *url)
{
	const char *separator = strstr(url, "://");

	return separator ? separator + strlen("://") : url;
}

char *url_path(const char *url)
{
	const char *path = skip_scheme(url);
	size_t length;

	path += strcspn(path, "/?");
	length = strcspn(path, "?");
	while (length && path[length - 1] == '/')
		length--;
	return xasprintf("%.*s", (int)length, path);
}

bool url_same_server(const char *a, const char *b)
{
	size_t length = skip_scheme(a) - a + strcspn(skip_scheme(a), "/?");

	return !strncasecmp(a, b, length) && strchr("/?", b[length]);
}

int url_check_port(const char *what, const char *url, struct error *error)
{
	const char *host = skip_scheme(url), *end = host + strcspn(host, "/?"), *port = end;
	unsigned long number;

	/* A colon in credentials, which end in '@', or in [an IPv6 address] starts no port. */
	while (port > host && !strchr(":@]", port[-1]))
		port--;
	if (port == host || port[-1] != ':' || port == end)
		return 0;
	number = strtoul(port, NULL, 10);
	if (port + strspn(port, DIGITS) == end && number && number <= UINT16_MAX)
		return 0;
	return fail(error, "%s has a port that is not a number from 1 to %d (correct it)", what,
		    UINT16_MAX);
}

int url_check(const char *what, const char *url, struct error *error)
{
	size_t scheme = !strncasecmp(url, "http://", 7) ? 7 : !strncasecmp(url, "https://", 8) * 8;

	if (!scheme || !strcspn(url + scheme, "/?:") || strpbrk(url, " #\"<>\\"))
		return fail(error, "%s takes a URL such as http://HOST:PORT or https://HOST/PATH",
			    what);
	return url_check_port(what, url, error);
}

int url_add_servers(const char *what, char *text, text_list *urls, struct error *error)
{
	for (char *rest, *url = strtok_r(text, " \t\r\n", &rest); url;
	     url = strtok_r(NULL, " \t\r\n", &rest)) {
		if (url_check(what, url, error))
			return -1;
		if (strchr(url, '?') || strcasestr(url, ",http") || ends_with(url, ","))
			return fail(error,
				    "%s takes URLs with no query, and no commas between them",
				    what);
		vec_push(urls, url);
	}
	return 0;
}

int url_check_endpoint(const char *url, struct error *error)
{
	char *path = url_path(url);
	bool has_route = strstr(path, PPROF_ROUTES);

	free(path);
	if (!has_route)
		return 0;
	return fail(error, "an endpoint's url already ends in a route under " PPROF_ROUTES
			   " (remove the route, and choose profiles with types)");
}
