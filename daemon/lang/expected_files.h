/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads a command's interpreter before the command starts, so that its walker can be loaded as soon
 * as the file is mapped. Drain thread.
 */
#pragma once

#include "binary/binaries.h"

/* A zeroed one is empty. */
struct expected_files {
	struct binaries *binaries;
	uint32_t task; /* which is to run them */
	VEC(struct mapping) unread;
};

/* Starts reading the file at @path, if its name suggests a runtime. */
void expected_files_add(struct expected_files *files, const char *path);

/* Drops those that have been read, and adds the libraries in which they have their runtimes. */
void expected_files_run(struct expected_files *files);
