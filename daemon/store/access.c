// SPDX-License-Identifier: Apache-2.0
#include "store/access.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/util.h"

#define GROUP_ENTRY_MAX (64 * KIB)

gid_t access_group(const char *path)
{
	struct group entry, *found = NULL;
	struct stat status;
	char *buffer;

	if (!stat(path, &status) && status.st_mode & S_ISGID)
		return status.st_gid;
	buffer = xzalloc(GROUP_ENTRY_MAX);
	getgrnam_r(ACCESS_GROUP, &entry, buffer, GROUP_ENTRY_MAX, &found);
	free(buffer);
	return found ? entry.gr_gid : ACCESS_NO_GROUP;
}

/* Some file systems have no owners or modes, so EPERM and ENOTSUP get no warning. */
void access_restrict(int directory, const char *name, gid_t group, mode_t mode)
{
	int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
	struct stat status;

	if (fstatat(directory, name ?: "", &status, flags) || status.st_uid != geteuid() ||
	    S_ISLNK(status.st_mode))
		return;
	if (group == ACCESS_NO_GROUP ||
	    (status.st_gid != group && fchownat(directory, name ?: "", -1, group, flags)))
		mode &= S_IRWXU;
	if ((status.st_mode & ACCESSPERMS) == mode)
		return;
	mode |= status.st_mode & S_ISGID;
	if ((name ? fchmodat(directory, name, mode, 0) : fchmod(directory, mode)) &&
	    errno != EPERM && errno != ENOTSUP)
		log_warning("cannot make %s private: %m", name ?: "a profile");
}
