/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds the mistakes in a URL that would otherwise show only as failing requests. A URL may hold
 * secrets, so no error repeats it.
 */
#pragma once

#include "base/log.h"
#include "base/vec.h"

/* Takes http and https. Errors start with @what. */
int url_check(const char *what, const char *url, struct error *error);

/* Cuts @text at its blanks, and adds each part to @urls. */
int url_add_servers(const char *what, char *text, text_list *urls, struct error *error);

/* Takes a URL with or without a scheme. */
int url_check_port(const char *what, const char *url, struct error *error);

/* Whether both have the same scheme, host and port, as written. */
bool url_same_server(const char *a, const char *b);

/* Returns the path, without the slashes at its end. The caller frees it. */
char *url_path(const char *url);

/* Fails if the URL ends in one of Go's pprof routes, after which ours would be added. */
int url_check_endpoint(const char *url, struct error *error);
