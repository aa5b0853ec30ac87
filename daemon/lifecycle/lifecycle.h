/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The daemon's main thread. It starts, reloads and stops the other threads in the right order, and
 * answers signals, systemd and `pyroprof status`.
 */
#pragma once

#include "config/config.h"

/*
 * Runs the daemon until it is stopped, and returns the exit status. It releases @config, and loads
 * @source again on SIGHUP. Only the scope of @target is used: the host, a process or a cgroup.
 */
int lifecycle_run(struct config *config, const struct config_source *source,
		  const struct source_config *target);

/* Makes those checks of @config that need no running daemon. */
int lifecycle_check(const struct config *config, struct error *error);
