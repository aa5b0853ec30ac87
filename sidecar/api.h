/* SPDX-License-Identifier: Apache-2.0 */
/* GET requests to the Kubernetes API server. Each rereads the token, which is rotated. Sidecar. */
#pragma once

#include <jansson.h>

#include "base/log.h"

#define API_WATCH_SECONDS 300

struct api {
	const char *server, *token_file, *ca_file;
	unsigned int retry_after; /* the seconds that the last reply asked us to wait, or 0 */
};

#define API_ENOUGH 1

/* Returns 0 to go on, API_ENOUGH to end the request, or -1 with the error set. */
typedef int api_handler(void *context, json_t *document, struct error *error);

/*
 * Calls @handler for each line of the response, a JSON document, as it arrives. Returns 0, or an
 * HTTP status other than 200, or -1 for any other failure.
 */
int api_get(struct api *api, const char *path, api_handler *handler, void *context,
	    struct error *error);

/* The string at a path of keys that ends with NULL. Returns NULL if there is none. */
const char *json_text(const json_t *json, ...) __attribute__((sentinel));
