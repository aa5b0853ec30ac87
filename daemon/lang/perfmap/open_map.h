/* SPDX-License-Identifier: Apache-2.0 */
/* Opens a perf map or a jitdump file. JIT worker thread. */
#pragma once

#include <sys/stat.h>

#include "lang/jit/jit.h"

/* Returns -1 unless @path, in the process's root, is a regular file that it may have written. */
int open_map(struct jit *jit, const char *path, struct stat *status);
