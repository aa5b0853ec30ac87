/* SPDX-License-Identifier: Apache-2.0 */
/* Who may use the pull endpoint: whoever has the token, or with none, all but foreign web pages. */
#pragma once

#include <microhttpd.h>

#include "config/config.h"

/* Returns MHD_HTTP_OK, or else the status to refuse with, and sets @error to what the client gets.
 */
unsigned int access_check(struct MHD_Connection *connection, const struct listen_config *config,
			  struct error *error);
