/* SPDX-License-Identifier: Apache-2.0 */
/* Tells whether an open file is the one that a mapping named. Helper only. */
#pragma once

#include <sys/stat.h>

#include "model/event.h"

bool same_file(int fd, const struct stat *status, const struct file_id *id);
