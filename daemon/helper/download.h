/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One GET, by a child that has no privileges and none of our descriptors. Its caller keeps the
 * limits, so they hold whatever a server does to libcurl. Fetcher only.
 */
#pragma once

#include "model/fetcher_protocol.h"

enum download_result {
	DOWNLOAD_DONE,
	DOWNLOAD_NOT_FOUND,
	DOWNLOAD_TOO_LARGE,
	DOWNLOAD_FAILED,
	DOWNLOAD_UNAVAILABLE, /* the server is absent or slow, so the next file would fare no better
			       */
	DOWNLOAD_UNWANTED, /* our standard input was closed */
};

/* Appends the body to @fd. No error repeats @url, which may hold a password. */
enum download_result download(const char *url, int fd, const struct fetch_request *limits,
			      struct error *error);
