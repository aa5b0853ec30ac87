/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Notices that the config file has changed. It polls, since inotify follows neither the links
 * through which Kubernetes swaps a ConfigMap's files nor a network file system. Main thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CONFIG_WATCH_PERIOD_MS 1000

struct config_watch {
	const char *path;
	uint64_t loaded, seen; /* checksums of the file's identity, size and times */
	uint64_t checked_at;
};

/* Call it before the config is loaded, so that no change falls between the two. */
void config_watch_start(struct config_watch *watch, const char *path);

/* True once for each change, when the file has stayed the same for a period and so is whole. */
bool config_watch_changed(struct config_watch *watch);
