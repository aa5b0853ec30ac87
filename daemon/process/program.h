/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The name of the program that a process runs: the comm that exec gave it. Unlike the current comm,
 * it does not change when a thread renames itself. Any thread.
 */
#pragma once

#include <sys/types.h>

#include "model/event.h"

#define EXECUTABLE_SIZE 64

/* Whether @name is only that of a link in /proc, such as /proc/self/exe or /proc/self/fd/3. */
bool program_name_is_link(const char *name);

/* Sets @name to the base name of @path. A memfd has no useful name, and leaves @name unchanged. */
void name_from_path(char *name, size_t size, const char *path);

/* For a process whose exec was not seen. Leaves both names unchanged on failure. Can hang. */
void program_name_read(pid_t pid, char name[COMM_SIZE], char executable[EXECUTABLE_SIZE]);
