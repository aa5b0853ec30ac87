/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the mistakes in a URL that would otherwise show only as failing requests. A URL may hold
 * secrets, so no error repeats it. Any thread.
 */
#pragma once

#include "base/log.h"
#include "base/vec.h"

/* Accepts http and https URLs. An error starts with @what. */
int url_check(const char *what, const char *url, struct error *error);

/* Splits @text in place at white space, checks each URL, and adds it to @urls. */
int url_add_servers(const char *what, char *text, text_list *urls, struct error *error);

/* @url need not have a scheme. */
int url_check_port(const char *what, const char *url, struct error *error);

/* Whether both have the same scheme, host and port, as written. */
bool url_same_server(const char *a, const char *b);

/* Returns the path, without the slashes at its end. The caller frees it. */
char *url_path(const char *url);

/* Fails if the URL already has one of Go's pprof routes, since the scraper appends its own. */
int url_check_endpoint(const char *url, struct error *error);
