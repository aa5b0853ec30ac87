/* SPDX-License-Identifier: Apache-2.0 */
/* The names of the files that a recording of several types writes, one for each type. Any thread.
 */
#pragma once

#include "report/inputs.h"

/* Puts the type before the extension, so x.pb.gz gives x.wall.pb.gz. The caller frees the result.
 */
char *type_file_path(const char *path, enum profile_type type);

/*
 * Replaces a file that does not exist by the files of each type that it stands for. Then, if the
 * files' names give several types, keeps only those of @type, and fails if there is none.
 */
int type_files_choose(struct inputs *inputs, enum profile_type type, struct error *error);
