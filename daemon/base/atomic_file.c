// SPDX-License-Identifier: Apache-2.0
#include "base/atomic_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define TEMPORARY_PREFIX ".pyroprof-"
#define TEMPORARY_SUFFIX ".tmp"
#define ABANDONED_AFTER_SECONDS 3600
#define OWN_DESCRIPTORS "/proc/self/fd"

static int explain(struct error *error, int cause)
{
	const char *remedy = "choose another path";

	if (cause == ENOENT)
		return fail(error, "its directory does not exist (create it, or %s)", remedy);
	if (cause == EISDIR)
		remedy = "name a file instead";
	else if (cause == EACCES || cause == EPERM)
		remedy = "choose a file and a directory that you may write";
	else if (cause == ENOSPC || cause == EDQUOT)
		remedy = "free some space, or choose another file system";
	return fail(error, "%s (%s)", strerror(cause), remedy);
}

static void discard(struct atomic_file *atomic)
{
	if (atomic->stream)
		fclose(atomic->stream);
	if (atomic->exists)
		unlink(atomic->temporary);
	atomic->stream = NULL;
	atomic->exists = false;
}

/* Goes by age, since the writer may be on another host, or in another PID namespace. */
static void remove_abandoned(const char *path)
{
	DIR *directory = opendir(path);
	struct dirent *entry;
	struct stat file;

	if (!directory)
		return;
	while ((entry = readdir(directory))) {
		if (atomic_file_is_temporary(entry->d_name) &&
		    !fstatat(dirfd(directory), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(file.st_mode) && file.st_uid == geteuid() &&
		    file.st_mtime < time(NULL) - ABANDONED_AFTER_SECONDS)
			unlinkat(dirfd(directory), entry->d_name, 0);
	}
	closedir(directory);
}

/* Fails before Linux 3.11, on file systems such as NFS, and without /proc to link the file from. */
static int open_unnamed(const char *directory, mode_t mode)
{
#ifdef O_TMPFILE
	if (!access(OWN_DESCRIPTORS, F_OK))
		return open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
#else
	(void)directory, (void)mode;
#endif
	return -1;
}

static int open_temporary(struct atomic_file *atomic)
{
	static char cleared[PATH_MAX]; /* a command may write many files to one directory */
	const char *directory = dirname(strdupa(atomic->temporary));
	int fd;

	if (atomic->leaves_nothing && strcmp(cleared, directory) != 0) {
		remove_abandoned(directory);
		snprintf(cleared, sizeof(cleared), "%s", directory);
	}
	fd = atomic->leaves_nothing ? open_unnamed(directory, atomic->mode) : -1;
	if (fd >= 0)
		return fd;
	fd = open(atomic->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, atomic->mode);
	atomic->exists = fd >= 0;
	return fd;
}

int atomic_file_begin(struct atomic_file *atomic, struct error *error)
{
	struct stat old;
	int fd;

	discard(atomic);
	if (atomic->temporary)
		fd = open_temporary(atomic);
	else /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): fail() is never 0 */
		fd = open(atomic->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return explain(error, errno);
	/* The new file keeps the old one's mode. This fails on file systems without modes. */
	if (atomic->temporary && !stat(atomic->path, &old))
		fchmod(fd, old.st_mode & ACCESSPERMS);
	atomic->stream = fdopen(fd, "w");
	if (atomic->stream)
		return 0;
	close(fd);
	return explain(error, ENOMEM);
}

/* A link cannot replace a file, so an unnamed one takes the temporary name for a moment. */
static int give_name(struct atomic_file *atomic)
{
	char own[sizeof(OWN_DESCRIPTORS) + 16];

	snprintf(own, sizeof(own), OWN_DESCRIPTORS "/%d", fileno(atomic->stream));
	return linkat(AT_FDCWD, own, AT_FDCWD, atomic->temporary, AT_SYMLINK_FOLLOW);
}

static int sync_and_rename(struct atomic_file *atomic)
{
	/* Some file systems report a lack of space only here. */
	if (fsync(fileno(atomic->stream)) && errno != EINVAL)
		return -1;
	if (!atomic->exists && give_name(atomic))
		return -1;
	atomic->exists = rename(atomic->temporary, atomic->path) != 0;
	return atomic->exists ? -1 : 0;
}

int atomic_file_commit(struct atomic_file *atomic, struct error *error)
{
	int result = 0;

	if (fflush(atomic->stream) || ferror(atomic->stream) ||
	    (atomic->temporary && sync_and_rename(atomic)))
		result = explain(error, errno);
	discard(atomic);
	return result;
}

/* In a sticky directory such as /tmp, only an owner may rename over a file. */
static bool may_replace(const char *parent, const struct stat *file)
{
	uid_t user = geteuid();
	struct stat directory;

	return !user || user == file->st_uid || stat(parent, &directory) ||
	       !(directory.st_mode & S_ISVTX) || user == directory.st_uid;
}

/* Writing one byte is enough to detect a full disk. */
int atomic_file_try(struct atomic_file *atomic, struct error *error)
{
	int result;

	/* A pipe is not tested: opening would wait for its reader, and closing would send EOF. */
	if (!atomic->temporary)
		return 0;
	result = atomic_file_begin(atomic, error);
	if (!result && (fputc(0, atomic->stream) == EOF || fflush(atomic->stream)))
		result = explain(error, errno);
	discard(atomic);
	return result;
}

bool atomic_file_is_temporary(const char *name)
{
	return starts_with(name, TEMPORARY_PREFIX) && ends_with(name, TEMPORARY_SUFFIX);
}

int atomic_file_init(struct atomic_file *atomic, const char *path, struct error *error)
{
	struct stat file;
	bool exists = !stat(path, &file);
	const char *directory;

	*atomic = (struct atomic_file){ .mode = DEFFILEMODE };
	if (exists ? eaccess(path, W_OK) != 0 : errno != ENOENT)
		return explain(error, errno);
	if (exists && (S_ISDIR(file.st_mode) || S_ISSOCK(file.st_mode)))
		return explain(error, S_ISDIR(file.st_mode) ? EISDIR : ENXIO);
	if (exists && S_ISREG(file.st_mode))
		atomic->path = realpath(path, NULL);
	if (!atomic->path)
		atomic->path = xasprintf("%s", path);
	if (exists && !S_ISREG(file.st_mode))
		return 0;
	directory = dirname(strdupa(atomic->path));
	atomic->temporary = xasprintf("%s/" TEMPORARY_PREFIX "%d-%" PRIx64 TEMPORARY_SUFFIX,
				      directory, getpid(), now_ns());
	return exists && !may_replace(directory, &file) ? explain(error, EPERM) : 0;
}

void atomic_file_uninit(struct atomic_file *atomic)
{
	discard(atomic);
	free(atomic->path);
	free(atomic->temporary);
}

int atomic_file_write(const char *path, const void *bytes, size_t size, struct error *error)
{
	struct atomic_file atomic;
	int result = atomic_file_init(&atomic, path, error);

	atomic.leaves_nothing = true;
	result = result ?: atomic_file_begin(&atomic, error);
	if (!result) {
		fwrite(bytes, 1, size, atomic.stream);
		result = atomic_file_commit(&atomic, error);
	}
	atomic_file_uninit(&atomic);
	return result;
}
