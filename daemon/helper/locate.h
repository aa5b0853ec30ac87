/* SPDX-License-Identifier: Apache-2.0 */
/* Finds and opens a target's files, and parses nothing. Any call may hang. Helper only. */
#pragma once

#include <sys/stat.h>

#include "base/vec.h"
#include "sandbox/container/metadata.h"

#define MAX_DEBUG_FILES 8
#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"
#define DEBUG_FILE_PACKINGS ".gz", ".xz", ".zst", ".bz2" /* suffixes of compressed debug files */

struct located {
	int fd; /* or -1 */
	struct stat_signature signature;
	char root[32]; /* the root that the file was found under; "" for our own */
	int debug_fds[MAX_DEBUG_FILES]; /* candidates, which a sandbox must still check */
	size_t debug_count;
};

/* Opens @path under @root. From Linux 5.6, neither an absolute link nor .. leads out of @root. */
int open_in_root(const char *root, const char *path, int flags);

/* Opens a regular file, outside /proc and /sys, at a @path that a target chose. @root may be "". */
int locate_under(const char *root, const char *path, struct stat *status);

/* Opens the file that was mapped, by any path that still leads to it. @handle may be -1. */
int locate_file(const struct helper_request *request, int handle, struct located *located,
		struct error *error);

/*
 * Whether @path leads to the file, or did until that was replaced. An absolute path is in the root
 * that the file was found under, and any other starts from our own directory.
 */
bool locate_is_at(const struct helper_request *request, const struct located *located,
		  const char *path);

/* Whether the file is an old library at @path under our own /usr/lib, and so unlikely to go. */
bool locate_is_installed(const char *path, const struct located *located);

/* Opens the candidates for the debug file of @path, even if that file itself was not found. */
void locate_debug_files(const char *path, const struct debug_id *debug_id,
			const text_list *directories, struct located *located);

void located_close(struct located *located);

/* Whether the open file @fd is the one that a mapping identified as @id. */
bool same_file(int fd, const struct stat *status, const struct file_id *id);

/* Copies the vDSO of 32-bit processes, as we have none mapped. Returns a scratch file or -1. */
int vdso_copy(const struct file_locator *locator, struct error *error);

/* Opens the files that container runtimes or the sidecar keep about the container in @query. */
void metadata_find(const struct metadata_query *query, struct metadata_files *files);
void metadata_close(struct metadata_files *files);
