/* SPDX-License-Identifier: Apache-2.0 */
/* The checks that stand between a foreign pprof message and code that indexes it. Any thread. */
#pragma once

#include "base/log.h"
#include "pprof/pprof.pb-c.h"

/*
 * Checks every string index, id and value count, and that following them all takes bounded work.
 * Renumbers ids and references, so that each is its entry's index plus one, as in a built profile.
 */
int pprof_validate(Pprof__Profile *message, struct error *error);
