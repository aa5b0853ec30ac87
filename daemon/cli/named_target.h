/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds a target by the name of its processes or of its systemd unit. Each function sets the scope
 * of @source, whose more_pids and cgroup_fd the caller frees. If there is no such target, it logs
 * an error with the names that are near, and returns false. Main thread.
 */
#pragma once

#include "base/arena.h"
#include "source/source.h"

bool target_select_name(struct source_config *source, const char *name);

/* The cgroup's path is kept in @arena. */
bool target_select_unit(struct source_config *source, const char *unit, struct arena *arena);
