/* SPDX-License-Identifier: Apache-2.0 */
/* A process's files and pid, as it sees them in its own namespaces. JIT worker thread. */
#pragma once

#include <sys/stat.h>

#include "lang/jit/jit.h"

/* Opens a regular file that the process may have written, or returns -1. */
int namespace_open(struct jit *jit, const char *path, struct stat *status);

/* The pid in the process's own namespace. */
pid_t namespace_pid(const struct jit *jit);
