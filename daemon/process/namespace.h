/* SPDX-License-Identifier: Apache-2.0 */
/* A process's files and pid, as it sees them in its own namespaces. These can hang. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Opens a regular file, or returns -1. Follows no symlink, since an absolute one would escape. */
int namespace_open(pid_t pid, const char *path, struct stat *status);

/* The pid in the process's own namespace, or 0 if that is not found by @deadline. */
pid_t namespace_pid(pid_t pid, uint64_t deadline);
