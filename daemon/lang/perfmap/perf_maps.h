/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads the names that a process writes for perf, in the jitdump file that it maps or else in
 * /tmp/perf-PID.map. The file is followed as it grows, by the JIT worker thread.
 */
#pragma once

#include "lang/jit/jit.h"

/* May shorten @name in place. */
typedef void name_tidier(char *name);

/* NULL if the process has no such file. @tidy may be NULL. */
struct perf_maps *perf_maps_open(struct jit *jit, name_tidier *tidy);

/* Whether the file is a jitdump, and none of its entries has been evicted. */
bool perf_maps_is_whole_dump(const struct perf_maps *maps);

void perf_maps_catch_up(struct jit *jit, struct perf_maps *maps);
struct code_found perf_maps_find(struct jit *jit, struct perf_maps *maps,
				 const struct unwind_request *request, uint64_t pc);
