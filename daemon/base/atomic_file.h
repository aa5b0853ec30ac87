/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Replaces a file atomically, by renaming a temporary file. A pipe or a device is written directly.
 * An error gives the cause and the remedy; the caller names the path. One thread at a time.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/log.h"

struct atomic_file {
	char *path; /* with symbolic links resolved */
	char *temporary; /* NULL for a pipe or a device */
	bool exists; /* the temporary file is on disk under that name */
	mode_t mode; /* of a new file, less the umask; may be set before atomic_file_begin() */
	/*
	 * May be set likewise, for a directory that nothing else clears of temporary files. The
	 * file then has no name until it is complete, if the file system allows, and the temporary
	 * files that killed processes left there over an hour ago are removed. Main thread only.
	 */
	bool leaves_nothing;
	FILE *stream;
};

/* Call atomic_file_uninit() afterwards, even if this fails. */
int atomic_file_init(struct atomic_file *atomic, const char *path, struct error *error);

/* Tests that the path can be written, and leaves no file behind. For use before long work. */
int atomic_file_try(struct atomic_file *atomic, struct error *error);

/* Discards whatever was begun and not committed. */
void atomic_file_uninit(struct atomic_file *atomic);

/* Opens @atomic->stream. */
int atomic_file_begin(struct atomic_file *atomic, struct error *error);

/* Closes the stream and, if every write to it succeeded, renames the file to its path. */
int atomic_file_commit(struct atomic_file *atomic, struct error *error);

/* Writes a whole file in one call, with @leaves_nothing. */
int atomic_file_write(const char *path, const void *bytes, size_t size, struct error *error);

/* Whether @name is that of a temporary file, which a killed process can leave behind. */
bool atomic_file_is_temporary(const char *name);
