/* SPDX-License-Identifier: Apache-2.0 */
/* Starts, reloads and stops the service's threads, in the right order. The main thread. */
#pragma once

#include "service/service.h"

/* Takes @config. Needs a stop even if it fails. */
int lifecycle_start(struct service *service, struct config *config,
		    const struct source_config *target, struct error *error);

/* If anything is wrong with the new config, it says so and keeps the old one. */
void lifecycle_reload(struct service *service, const struct config_source *source);

/* Stores the last interval, and gives the sinks a few seconds to take it. */
void lifecycle_stop(struct service *service);

/* What can be checked without starting. */
int lifecycle_check(const struct config *config, struct error *error);
