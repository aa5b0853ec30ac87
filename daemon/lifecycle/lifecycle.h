/* SPDX-License-Identifier: Apache-2.0 */
/* Starts, reloads and stops the daemon's other threads, in the right order. Main thread. */
#pragma once

#include "config/config.h"
#include "service/service.h"

/* Makes those checks of @config that need no running daemon. */
int lifecycle_check(const struct config *config, struct error *error);

/* Takes over the reference to @config. lifecycle_stop() must follow even if this fails. */
int lifecycle_start(struct service *service, struct config *config,
		    const struct source_config *target, struct error *error);

/* If anything is wrong with the new config, this logs it and keeps the old one. */
void lifecycle_reload(struct service *service, const struct config_source *source,
		      const struct source_config *target);

/* Stores the last interval, and gives the sinks a few seconds to deliver it. */
void lifecycle_stop(struct service *service);
