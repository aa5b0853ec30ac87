/* SPDX-License-Identifier: Apache-2.0 */
/* The pull endpoint's routes. A connection's thread calls them. */
#pragma once

#include <microhttpd.h>

#include "base/bytes.h"
#include "base/thread.h"
#include "service/service.h"

#define PULL_HEALTH_ROUTE "/healthz"

/* What a listener shares with its connections. */
struct gate {
	struct monitor monitor;
	bool open, closing;
};

struct exchange {
	struct service *service;
	const struct config *config;
	struct gate *gate;
	struct MHD_Connection *connection;

	unsigned int status;
	const char *type;
	byte_vec body;
};

void pull_route(struct exchange *exchange, const char *path);

/* Answers with one line of text. */
void pull_say(struct exchange *exchange, unsigned int status, const char *text);

/* metrics.c: what service_status() says, in Prometheus's text format. The caller frees it. */
char *metrics_render(const json_t *status);
