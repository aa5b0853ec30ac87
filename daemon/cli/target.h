/* SPDX-License-Identifier: Apache-2.0 */
/* The process or the cgroup that -p or --cgroup names. The main thread. */
#pragma once

#include "source/source.h"

/*
 * Sets the scope of @source, unless @pid is 0 and @cgroup is NULL. The caller closes its cgroup_fd.
 * Logs an error, and returns false, if there is no such target.
 */
bool target_select(struct source_config *source, uint64_t pid, const char *cgroup);
