/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Makes one HTTP GET, in a child that has no privileges and no descriptor of the cache. The parent
 * enforces the limits, so they hold even if a server subverts libcurl. Fetcher only.
 */
#pragma once

#include "model/fetcher_protocol.h"

enum download_result {
	DOWNLOAD_DONE,
	DOWNLOAD_NOT_FOUND,
	DOWNLOAD_TOO_LARGE,
	DOWNLOAD_FAILED,
	DOWNLOAD_UNAVAILABLE, /* the server is down or slow, so other files would fail too */
	DOWNLOAD_UNWANTED, /* the daemon has closed our standard input */
};

/* Appends the body to @fd. No error repeats @url, which may hold a password. */
enum download_result download(const char *url, int fd, const struct fetch_request *limits,
			      struct error *error);
