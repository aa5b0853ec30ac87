/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A path to be written later, and then whole or not at all. A pipe or a device is written in
 * place. An error gives the cause and the remedy; the caller names the path. One thread at a time.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/log.h"

struct atomic_file {
	char *path; /* with symbolic links resolved */
	char *directory, *temporary; /* NULL for a pipe or a device */
	bool exists; /* the temporary file */
	mode_t mode; /* of a new file, less the umask; it may be changed before the beginning */
	FILE *stream;
};

/* Needs an uninit even if it fails. */
int atomic_file_init(struct atomic_file *atomic, const char *path, struct error *error);

/* Proves that the path can be written, and leaves no trace. For use before long work. */
int atomic_file_try(struct atomic_file *atomic, struct error *error);

/* Discards whatever was begun and not committed. */
void atomic_file_uninit(struct atomic_file *atomic);

/* Opens @atomic->stream. */
int atomic_file_begin(struct atomic_file *atomic, struct error *error);

/* Closes the stream and, if every write to it worked, puts the file in its place. */
int atomic_file_commit(struct atomic_file *atomic, struct error *error);

/* All the steps in one. */
int atomic_file_write(const char *path, const void *bytes, size_t size, struct error *error);

/* Whether a file of this name is what a kill can leave behind. */
bool atomic_file_is_temporary(const char *name);
