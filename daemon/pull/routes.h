/* SPDX-License-Identifier: Apache-2.0 */
/* The pull endpoint's routes. The listener's thread calls these, and none waits for a worker. */
#pragma once

#include "pull/exchanges.h"

#define PULL_HEALTH_ROUTE "/healthz"

/* Sets the reply of @exchange, or schedules the first step towards one. */
void pull_route(struct exchange *exchange, const char *path);

void pull_reply_text(struct exchange *exchange, unsigned int status, const char *text);

/* In access.c. Returns MHD_HTTP_OK, or the status of a refusal, whose text is then in @error. */
unsigned int pull_check_access(struct MHD_Connection *connection,
			       const struct listen_config *config, struct error *error);

/* In metrics.c. Returns service_status() in Prometheus's text format. The caller frees it. */
char *metrics_render(const json_t *status);
