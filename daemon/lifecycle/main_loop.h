/* SPDX-License-Identifier: Apache-2.0 */
/* The daemon's main thread, which answers signals, systemd and `pyroprof status`. */
#pragma once

#include "config/config.h"

/*
 * Runs the daemon until it is stopped, and returns the exit status. It takes @config, and loads
 * @source again on SIGHUP. Of @target, only the scope counts.
 */
int main_loop_run(struct config *config, const struct config_source *source,
		  const struct source_config *target);
