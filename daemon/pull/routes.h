/* SPDX-License-Identifier: Apache-2.0 */
/* The pull endpoint's routes. The listener's thread calls them, and they wait for nothing. */
#pragma once

#include "pull/exchanges.h"

#define PULL_HEALTH_ROUTE "/healthz"

/* Gives @exchange either its answer, or the first step towards one. */
void pull_route(struct exchange *exchange, const char *path);

/* Answers with one line of text. */
void pull_reply_text(struct exchange *exchange, unsigned int status, const char *text);

/* In access.c. Returns MHD_HTTP_OK, or the status of a refusal, whose text is then in @error. */
unsigned int pull_check_access(struct MHD_Connection *connection,
			       const struct listen_config *config, struct error *error);

/* metrics.c: what service_status() says, in Prometheus's text format. The caller frees it. */
char *metrics_render(const json_t *status);
