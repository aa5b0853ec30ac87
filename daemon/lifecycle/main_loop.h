/* SPDX-License-Identifier: Apache-2.0 */
/* The loop of the daemon's main thread, which answers signals, systemd and `pyroprof status`. */
#pragma once

#include "config/config.h"
#include "config/watch.h"

/*
 * Runs the daemon until it is stopped, and returns the exit status. It releases @config, and loads
 * @source again on SIGHUP, or when @watch sees a change. Only the scope of @target is used: the
 * host, a process or a cgroup.
 */
int main_loop_run(struct config *config, const struct config_source *source,
		  const struct source_config *target, struct config_watch watch);
