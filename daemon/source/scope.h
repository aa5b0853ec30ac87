/* SPDX-License-Identifier: Apache-2.0 */
/* Which processes a source covers. Any thread. */
#pragma once

#include "base/procfs.h"
#include "source/source.h"

/* The processes that @config selects now. For a cgroup, any process may join, so that is all. */
void scope_list(const struct source_config *config, pid_list *pids);
