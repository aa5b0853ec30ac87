/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Names that a process writes down for perf: the jitdump file that it maps, or else
 * /tmp/perf-PID.map. Each is read as it grows. The JIT worker thread.
 */
#pragma once

#include "lang/jit/jit.h"

/* It may shorten @name in place. */
typedef void name_tidier(char *name);

/* NULL if the process has no such file. @tidy may be NULL. */
struct perf_maps *perf_maps_open(struct jit *jit, name_tidier *tidy);

/* Whether it is a jitdump, of which nothing has been forgotten. */
bool perf_maps_is_whole_dump(const struct perf_maps *maps);

struct code_found perf_maps_find(struct jit *jit, struct perf_maps *maps,
				 const struct unwind_request *request, uint64_t pc);
