/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Accounts for the CPU time and memory of the processes that spawn.h starts, and of their own
 * children. The command that `record` runs is not one of them. Any thread.
 */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct child_usage {
	uint64_t cpu_ns; /* of the living and the ended */
	uint64_t memory; /* the anonymous memory of the living, in bytes */
	uint64_t sandbox_peak; /* the largest that was noted since the last child_usage_take() */
};

void child_usage_add(pid_t child);

/* Reaps @child if it has exited. Returns false while it is still running. */
bool child_usage_reap(pid_t child);

/* Notes a sandbox's peak resident size. Most end too soon to be seen alive. */
void child_usage_note_sandbox(uint64_t peak);

struct child_usage child_usage_take(void);
