/* SPDX-License-Identifier: Apache-2.0 */
/* Finds a process's compiling runtime, and its code, among its mappings. Drain thread. */
#pragma once

#include "lang/jit/jit.h"

/* A file that may be the runtime's and has yet to be read, or NULL. */
struct binary *code_map_awaited(const struct space *space, uint32_t task);

/* With no runtime that it knows, it chooses the one that reads perf maps. */
struct code_map code_map_of(const struct space *space);
