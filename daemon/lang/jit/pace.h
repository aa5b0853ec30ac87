/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How soon after its samples a process is read. Code that is freed before the read has no name, and
 * neither has any code once the process has exited. So the delay starts short, and grows only with
 * the time for which the process has been calm. Drain thread.
 */
#pragma once

#include "base/util.h"

/* A zeroed one is that of a new process. */
struct jit_pace {
	uint64_t calm_ns, updated_at;
	uint64_t requests, unnamed; /* since the last update */
};

static inline void jit_pace_count(struct jit_pace *pace, bool is_named)
{
	pace->requests++;
	pace->unnamed += !is_named;
}

/* Call it after each read. @stable_since is as in struct jit. */
void jit_pace_update(struct jit_pace *pace, uint64_t now, uint64_t stable_since);

uint64_t jit_pace_tick_ns(const struct jit_pace *pace);
