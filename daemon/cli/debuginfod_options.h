/* SPDX-License-Identifier: Apache-2.0 */
/* The DEBUGINFOD_* variables, which only `record` and `symbolize` read. Main thread. */
#pragma once

#include "base/arena.h"
#include "symbolize/debuginfod.h"

#define DEBUGINFOD_HELP                                                                        \
	"Environment:\n"                                                                       \
	"  DEBUGINFOD_URLS        servers to ask for debug files, with blanks between them\n"  \
	"  DEBUGINFOD_TIMEOUT     seconds that a server may take over 100 KiB (default: 15)\n" \
	"  DEBUGINFOD_MAXTIME     seconds for all the fetching (default: 120)\n"               \
	"  DEBUGINFOD_MAXSIZE     bytes in one file (default: the cache's size, 2G)\n"         \
	"  DEBUGINFOD_CACHE_PATH  holds the cache, pyroprof/debuginfod (default: ~/.cache)\n"

/* A bad value gets a warning, and is ignored. The caller frees settings->urls. */
void debuginfod_read_environment(struct debuginfod_settings *settings, struct arena *arena);
