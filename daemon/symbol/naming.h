/* SPDX-License-Identifier: Apache-2.0 */
/* Gives a sealed interval its names. It waits for helpers, so it is not for the drain thread. */
#pragma once

#include "helper/pool.h"
#include "profile/interval.h"
#include "profile/profile.h"

/* @pool is the calling thread's own. */
struct profile *name_interval(const struct interval *interval, struct pool *pool, bool with_lines);
