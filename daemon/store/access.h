/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lets only their owner and one group read stored profiles. The group is that of a set-group-id
 * directory, or else the group pyroprof, if it exists. Any thread.
 */
#pragma once

#include <sys/stat.h>

#define ACCESS_GROUP "pyroprof"
#define ACCESS_NO_GROUP ((gid_t)-1)

/* Returns the group for files in the directory @path, which need not exist. */
gid_t access_group(const char *path);

/*
 * Sets the mode and the group of @name in @directory, or of @directory if @name is NULL. If @group
 * cannot be set, only the owner's bits are. Links and other users' files are left alone.
 */
void access_restrict(int directory, const char *name, gid_t group, mode_t mode);

#define ACCESS_FILE (S_IRUSR | S_IWUSR | S_IRGRP)
#define ACCESS_SOCKET (ACCESS_FILE | S_IWGRP)
#define ACCESS_DIRECTORY (S_IRWXU | S_IRGRP | S_IXGRP)
